// The panel that opens over the page. The page defines panelOf(state), which gives its head and its content.

let neighbours = []; // the changes of state that lead to the rows before and after the open one

const wantsDrawer = () => Object.keys(NO_DRAWER).some((key) => state[key]);

function around(rows, isOpen, changes) {
  const place = rows.findIndex(isOpen);
  return place < 0 ? [] : [rows[place - 1], rows[place + 1]].map((row) => row && changes(row));
}

/** `besides()` gives the neighbours of what is open. */
async function drawDrawer(besides) {
  const drawer = $("#drawer");
  neighbours = [];
  if (!wantsDrawer()) return drawer.close();
  const asked = state;
  const [head, ...content] = await panelOf(asked);
  if (Object.keys(NO_DRAWER).some((key) => asked[key] !== state[key])) return;
  neighbours = besides();
  const focused = document.activeElement?.dataset.name;
  fill(drawer, h("div.top", h("div", head), drawerTools()), h("div.content", {tabindex: -1, autofocus: ""}, content));
  if (!drawer.open) drawer.showModal();
  else
    (
      [...drawer.querySelectorAll("[data-name]:not(:disabled)")].find((one) => one.dataset.name === focused) ??
      $(".content", drawer)
    ).focus();
  fitCharts();
}

function step(side) {
  if (neighbours[side]) update(neighbours[side], {replace: true});
}

function drawerTools() {
  const tool = (label, title, click, disabled = false) =>
    h("button", {type: "button", title, "aria-label": title, "data-name": title, click, disabled}, label);
  const steps = [
    ["↑", "Previous (k)"],
    ["↓", "Next (j)"],
  ].map(([label, title], side) => tool(label, title, () => step(side), !neighbours[side]));
  return h(
    "div.tools",
    neighbours.length > 0 && steps,
    copyButton("Copy link", () => location.href),
    tool("✕", "Close (Esc)", () => update(NO_DRAWER)),
  );
}

function drawerHead(title, marks, facts) {
  return [h("h2", {id: "drawer-title"}, breakable(title)), marks, h("p.note", facts.join(" · "))];
}

const missingPanel = (what) => [
  h("h2", {id: "drawer-title"}, "Not in this report"),
  h("p", `The link names ${what} that this run does not have.`),
];

/** An entry of a dl.facts, if there is anything to tell. */
const fact = (name, ...told) => present(told).length > 0 && [h("dt", name), h("dd", told)];
