// What the drawer shows of a defect, a finding or a cell of the grid.

const ENDINGS = ["agreed", "failed", "inconclusive", "unsupported"];

/** A promise of its head and its content. */
async function panelOf({defect, finding, cell, on, in: dtype}) {
  const [witness, op] = [BY_KEY.get(finding), OPS.get(cell)];
  if (DEFECTS.has(defect)) return defectPanel(DEFECTS.get(defect));
  if (witness) return findingPanel(witness, await numbersOf(OPS.get(witness.finding.op)));
  if (op && TARGETS.includes(on) && data.dtypes.includes(dtype)) return cellPanel(op, on, dtype, await numbersOf(op));
  return missingPanel("a defect, a finding or a cell");
}

/** It steps through the rows of the defects, or those of the tables. */
function neighboursIn(defectRows, tableRows) {
  return state.defect
    ? around(
        defectRows,
        (row) => row.defect.id === state.defect,
        (row) => ({defect: row.defect.id}),
      )
    : around(
        tableRows,
        (row) => row.lead.row === BY_KEY.get(state.finding)?.row,
        (row) => ({finding: row.lead.key}),
      );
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
    h("p.part", "Part of ", link({defect: witness.defect.id}, {}, `defect ${witness.defect.rank}: ${witness.defect.title}`)),
    tabs(alike, witness, ({finding}) => (several ? `${finding.target} ${shortDtype(finding.dtype)}` : finding.dtype)),
    witnessView(witness, numbers.exhibits[witness.key]),
    chartsFor(numbers, target, dtype),
  ];
}

function cellPanel(op, target, dtype, numbers) {
  const {name} = cellOf(op, target, dtype);
  const tallies = numbers.tallies.filter((tally) => tally.target === target && tally.dtype === dtype);
  const all = witnessesIn(op, target, dtype);
  const witnesses = all.filter((witness) => view.kept.has(witness));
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
    all.length > witnesses.length && h("p.note", `The filters hide ${all.length - witnesses.length} of its ${all.length} causes.`),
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
