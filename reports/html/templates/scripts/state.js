// All that a colleague needs to see the same view is in the URL, after the #.

const FILTERS = ["q", "target", "family", "dtype", "stage", "severity", "new", "differ"];
// sort, order: of the findings and the conventions. open: the grid's families. plot: the op that is charted.
// finding, or cell with on and in: what the drawer shows. at: the section to scroll to.
const KEYS = [...FILTERS, "sort", "order", "open", "plot", "finding", "cell", "on", "in", "at"];
const NO_DRAWER = {finding: "", cell: "", on: "", in: ""};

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
  h("a", {href: hashOf(changes), "data-keep": "", ...attributes}, ...children);

function follow(event) {
  const anchor = event.target.closest("a[href^='#']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const changes = parse(anchor.hash);
  update("keep" in anchor.dataset ? {...NO_DRAWER, ...changes} : pick(KEYS, changes));
  if (changes.at) scrollToSection();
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
