// The panel that opens over the page, for a finding or for a cell of the grid.

const ENDINGS = ["agreed", "failed", "inconclusive", "unsupported"];

let neighbours = []; // the keys of the rows before and after the open one

/** `rows` are those of the tables, through which it steps. */
async function drawDrawer(rows) {
  const drawer = $("#drawer");
  const witness = BY_KEY.get(state.finding);
  const op = OPS.get(witness?.finding.op ?? state.cell);
  const isCell = op && TARGETS.includes(state.on) && data.dtypes.includes(state.in);
  neighbours = [];
  if (!state.finding && !state.cell) return drawer.close();
  const asked = state;
  const numbers = op && (await numbersOf(op));
  if (Object.keys(NO_DRAWER).some((key) => asked[key] !== state[key])) return;
  if (witness) {
    const place = rows.findIndex((row) => row.lead.row === witness.row);
    neighbours = place < 0 ? [] : [rows[place - 1]?.lead.key, rows[place + 1]?.lead.key];
  }
  const missing = [
    [h("h2", {id: "drawer-title"}, "Not in this report")],
    h("p", "The link names a finding or a cell that this run does not have."),
  ];
  const [head, ...content] = witness
    ? findingPanel(witness, numbers)
    : isCell
      ? cellPanel(op, state.on, state.in, numbers)
      : missing;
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
  if (neighbours[side]) update({finding: neighbours[side]}, {replace: true});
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

function drawerHead(op, marks, facts) {
  return [h("h2", {id: "drawer-title"}, breakable(op)), marks, h("p.note", facts.join(" · "))];
}

/** The target in question goes first, which gives it the solid line. */
function chartsFor({tallies}, target, dtype) {
  const charts = accuracyOf(tallies, unique([target, ...TARGETS]), [dtype]);
  return charts && [h("h3", "Accuracy"), charts];
}

/** Links to these witnesses, if there is a choice. */
function tabs(witnesses, current, label) {
  const namesakes = groupBy(witnesses, label);
  const tab = (one) => {
    const turn = namesakes.get(label(one)).indexOf(one);
    const attributes = {"aria-current": one === current && "true", "data-name": one.key};
    return link(
      {finding: one.key},
      attributes,
      h("span", {class: one.finding.severity}, data.states[one.finding.severity].mark),
      " ",
      label(one),
      turn > 0 && ` (${turn + 1})`,
    );
  };
  return witnesses.length > 1 && h("nav.tabs", {"aria-label": "Witnesses"}, witnesses.map(tab));
}

function findingPanel(witness, numbers) {
  const {op, api, target, dtype, stage, kind, severity} = witness.finding;
  const place = ({finding}) =>
    TARGETS.indexOf(finding.target) * data.dtypes.length + data.dtypes.indexOf(finding.dtype);
  const alike = BY_OP.get(op)
    .filter((other) => other.row === witness.row)
    .sort((a, b) => place(a) - place(b));
  const several = alike.some((other) => other.finding.target !== target);
  return [
    drawerHead(op, [badge(severity), standingTag(witness)], [target, api, dtype, stageName(stage), kind]),
    tabs(alike, witness, ({finding}) => (several ? `${finding.target} ${shortDtype(finding.dtype)}` : finding.dtype)),
    witnessView(witness, numbers.exhibits[witness.key]),
    chartsFor(numbers, target, dtype),
  ];
}

function cellPanel(op, target, dtype, numbers) {
  const {name} = cellOf(op, target, dtype);
  const here = (one) => one.target === target && one.dtype === dtype;
  const tallies = numbers.tallies.filter(here);
  const witnesses = (BY_OP.get(op.name) ?? []).filter((witness) => here(witness.finding));
  const item = (one) => [
    badge(one.finding.severity),
    h("span", stageName(one.finding.stage)),
    h("span", whatHappened({lead: one})),
  ];
  const row = (tally) => [
    h(
      "th",
      {scope: "row"},
      breakable(tally.api),
      tally.reasons.length > 0 && h("small", `Unsupported: ${tally.reasons.join("; ")}`),
    ),
    ENDINGS.map((ending) => h("td", WHOLE.format(tally[ending]))),
  ];
  const head = h(
    "thead",
    h(
      "tr",
      h("td"),
      ENDINGS.map((ending) => h("th", {scope: "col"}, ending)),
    ),
  );
  return [
    drawerHead(op.name, badge(name), [target, dtype, data.states[name].meaning]),
    witnesses.length > 0 && [
      h("h3", "Findings"),
      h(
        "ul.panel.picks",
        witnesses.map((one) => h("li", link({finding: one.key}, {}, item(one)))),
      ),
    ],
    h("h3", "Cases"),
    tallies.length
      ? h(
          "div.panel.scrolls",
          h(
            "table.answers",
            head,
            tallies.map((tally) => h("tbody", h("tr", row(tally)))),
          ),
        )
      : h("p.note", "There were none."),
    chartsFor(numbers, target, dtype),
  ];
}
