// Ops by targets, grouped by family and split by dtype.

const ALL_OPEN = 60; // ops. A larger grid starts with only its first family open.
const ROOMY = 60; // pixels of a cell that can hold two numbers

function drawGrid(view) {
  const families = groupBy(view.ops, (op) => op.family);
  const names = [...families.keys()];
  const usual = view.ops.length <= ALL_OPEN ? names : names.slice(0, 1);
  const open = state.open === "all" ? names : state.open ? state.open.split(",") : usual;
  const allOpen = names.every((name) => open.includes(name));
  Object.assign($("#unfold"), {
    hidden: names.length < 2,
    textContent: allOpen ? "Collapse all" : "Expand all",
    onclick: () => update({open: allOpen ? "none" : "all"}),
  });
  const body = $("#grid .body");
  if (!view.ops.length || !view.targets.length || !view.dtypes.length) {
    return fill(body, h("p.empty", view.narrowed ? "No op matches the filters." : "Nothing was run."));
  }
  function toggle(name) {
    const next = open.includes(name) ? open.filter((other) => other !== name) : [...open, name];
    update({open: next.filter((other) => other !== "none").join(",") || "none"}, {replace: true});
    body.querySelectorAll(".family button")[names.indexOf(name)].focus();
  }
  const groups = [...families].map(([name, ops]) =>
    h(
      "tbody",
      familyRow(name, ops, view, open.includes(name), toggle),
      open.includes(name) && ops.map((op) => opRow(op, view)),
    ),
  );
  const table = h("table", {keydown: moveInGrid, focusin: rememberCell}, gridHead(view), groups);
  body.style.setProperty("--cells", view.targets.length * view.dtypes.length);
  fill(body, h("div.panel", table));
  $("td a", table)?.setAttribute("tabindex", 0);
  fitGrid();
}

/** The head can stick to the page only if the panel does not scroll, so it scrolls only if it must. */
function fitGrid() {
  const panel = $("#grid .panel");
  if (!panel) return;
  panel.classList.toggle("scrolls", panel.firstChild.offsetWidth > $("#grid").clientWidth);
  panel.classList.toggle("tight", $("thead tr + tr th", panel).offsetWidth < ROOMY);
}

function gridHead({targets, dtypes}) {
  const dtypeHead = (dtype, index) =>
    h("th", {scope: "col", class: index ? null : "first", title: dtype}, shortDtype(dtype));
  return h(
    "thead",
    h(
      "tr",
      h("th.op", {rowspan: 2, scope: "col"}, "Op"),
      targets.map((target) => h("th.target.first", {colspan: dtypes.length, scope: "colgroup"}, target)),
    ),
    h(
      "tr",
      targets.map(() => dtypes.map(dtypeHead)),
    ),
  );
}

function familyRow(name, ops, view, open, toggle) {
  const {targets, dtypes} = view;
  const button = h(
    "button",
    {type: "button", "aria-expanded": String(open), click: () => toggle(name)},
    name,
    " ",
    h("span.count", ops.length),
  );
  function summary(target) {
    const cells = groupBy(
      ops.flatMap((op) => dtypes.map((dtype) => cellInView(op, target, dtype, view))),
      (cell) => cell.name,
    );
    const parts = Object.keys(data.states)
      .filter((one) => cells.has(one))
      .map((one) => [one, cells.get(one).length]);
    const title = `Cells: ${parts.map(([one, count]) => `${count} ${one}`).join(", ")}`;
    const told = parts
      .filter(([one]) => DECIDED.has(one))
      .map(([one, count]) => h("span", {class: one}, `${data.states[one].mark} ${count}`));
    const shares = parts.map(([one, count]) => h("i", {class: stateClass(one), style: `flex: ${count}`}));
    return h(
      "td.first",
      {colspan: dtypes.length, title},
      h("div.told", told.length ? told : h("span", parts[0][0])),
      h("div.shares", shares),
    );
  }
  return h(
    "tr.family",
    h("th.op", {scope: "rowgroup"}, button),
    targets.map(open ? () => h("td.first", {colspan: dtypes.length}) : summary),
  );
}

function opRow(op, view) {
  const {targets, dtypes} = view;
  function cell(target, dtype, index) {
    const {name, cases, failed, atLeast} = cellInView(op, target, dtype, view);
    const counts = [cases && counted(cases, "case"), failed && `${atLeast ? "at least " : ""}${failed} failed`];
    const label = `${op.name}, ${target}, ${dtype}: ${[name, ...counts].filter(Boolean).join(", ")}`;
    const attributes = {class: stateClass(name), title: label, "aria-label": label, tabindex: -1};
    const content = [
      h("b", data.states[name].mark),
      h(
        "span",
        failed > 0 && `${COMPACT.format(failed)}${atLeast ? "+" : ""}`,
        cases > 0 && h("i", failed > 0 && "/", COMPACT.format(cases)),
      ),
    ];
    return h("td", {class: index ? null : "first"}, link({cell: op.name, on: target, in: dtype}, attributes, content));
  }
  const cells = targets.map((target) => dtypes.map((dtype, index) => cell(target, dtype, index)));
  return h("tr", h("th.op", {scope: "row", title: op.name}, op.name), cells);
}

/** The cells are one stop for Tab, and the arrows move among them. */
function moveInGrid(event) {
  const cell = event.target.closest("td");
  if (!cell || event.altKey || event.metaKey) return;
  const rows = [...event.currentTarget.querySelectorAll("tbody tr:not(.family)")];
  const [row, column] = [rows.indexOf(cell.parentNode), cell.cellIndex];
  const to = {
    ArrowUp: [row - 1, column],
    ArrowDown: [row + 1, column],
    ArrowLeft: [row, column - 1],
    ArrowRight: [row, column + 1],
    Home: [row, 1],
    End: [row, cell.parentNode.cells.length - 1],
  }[event.key];
  if (!to) return;
  event.preventDefault();
  rows[to[0]]?.cells[to[1]]?.querySelector("a")?.focus();
}

function rememberCell(event) {
  if (!event.target.matches("td a")) return;
  $("td a[tabindex='0']", event.currentTarget).tabIndex = -1;
  event.target.tabIndex = 0;
}

function drawLegend({narrowed}) {
  const used = new Set(data.ops.flatMap((op) => op.cells.flat().map(([name]) => name)));
  if (narrowed) used.add("filtered out");
  const entries = Object.entries(data.states).filter(([name]) => used.has(name));
  const entry = ([name, {meaning}]) => h("li", {title: meaning}, badge(name));
  const idle = data.judged && IDLE.length > 0 && h("b", ` Nothing was run in ${IDLE.join(", ")}.`);
  const help = h("li.note", "A cell counts its failed cases, and where there is room all of them.", idle);
  fill($("#grid .legend"), entries.map(entry), used.size > 0 && help);
}
