// All that a colleague needs to see the same view is in the URL, after the #.

// worst: the severity of a defect's worst finding among those that match. Only the counts at the top set it.
const FILTERS = ["q", "target", "family", "dtype", "stage", "severity", "worst", "new", "differ"];
// defect, finding, or cell with on and in: what the drawer shows.
const NO_DRAWER = {defect: "", finding: "", cell: "", on: "", in: ""};
// rank, sort, order: of the defects, the findings and the conventions. open: the grid's families. plot: the op that is
// charted. at: the section to scroll to.
const VIEW = [...FILTERS, "rank", "sort", "order", "open", "plot", "at"];
const KEYS = [...VIEW, ...Object.keys(NO_DRAWER)];

const parse = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));
const pick = (keys, from) => Object.fromEntries(keys.map((key) => [key, from[key] ?? ""]));

let state = pick(KEYS, parse(location.hash));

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
