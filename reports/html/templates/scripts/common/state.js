// All that a colleague needs to see the same view is in the URL, after the #.
// The page defines its keys, as FILTERS, UNFILTERED, VIEW and NO_DRAWER, and draw().

const KEYS = [...VIEW, ...Object.keys(NO_DRAWER)];

const parse = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));
const pick = (keys, from) => Object.fromEntries(keys.map((key) => [key, from[key] ?? ""]));

let state = pick(KEYS, parse(location.hash));
let charted = Promise.resolve(); // the charts may come a moment later and move what is below them

function hashOf(view) {
  // A bare # would scroll to the top.
  return `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value)).toString() || "all"}`;
}

/** With `replace`, Back skips this step, as it should for each letter of a search. */
function update(changes, {replace = false} = {}) {
  state = {...state, ...changes};
  if (replace) location.replace(hashOf(state));
  else location.hash = hashOf(state);
  draw();
}

/** A link that changes these keys and keeps the others. */
const link = (changes, attributes, ...children) =>
  aim(h("a", {"data-keep": hashOf(changes), ...attributes}, ...children));

/** The address holds the whole view, since a link may be opened in a new tab, dragged or copied. */
function aim(anchor) {
  anchor.dataset.keep ||= anchor.hash; // those of the plain HTML have only their changes
  anchor.setAttribute("href", hashOf({...state, ...NO_DRAWER, ...parse(anchor.dataset.keep)}));
  return anchor;
}

function follow(event) {
  const anchor = event.target.closest("a[href^='#']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const scrolls = parse(anchor.dataset.keep ?? anchor.hash).at;
  update(pick(KEYS, parse(anchor.hash)));
  if (scrolls) scrollToSection();
}

async function scrollToSection() {
  await charted;
  const section = state.at && document.getElementById(state.at);
  if (!section) return;
  section.scrollIntoView();
  if (!$("#drawer").open) {
    section.tabIndex = -1;
    section.focus({preventScroll: true});
  }
}

function onHashChange() {
  const before = state;
  state = pick(KEYS, parse(location.hash));
  draw();
  if (state.at !== before.at) scrollToSection();
}
