// The four tables of findings, and that of conventions.

const inOrder = (order, values) => order.filter((value) => values.includes(value));
const rowTargets = (row) =>
  inOrder(
    TARGETS,
    row.witnesses.map((witness) => witness.finding.target),
  );
const rowDtypes = (row) =>
  inOrder(
    data.dtypes,
    row.witnesses.map((witness) => witness.finding.dtype),
  );
const standingTag = ({standing, fresh}) => standing && h("span.tag", {class: fresh ? "fresh" : "known"}, standing);
const opAndApi = (op, api) => [op, h("small", breakable(api))];

function dtypeChips(row) {
  return rowDtypes(row).map((dtype) => {
    const {lead} = rowOf(row.witnesses.filter((witness) => witness.finding.dtype === dtype));
    const look = row.lead.fresh && !lead.fresh ? "known" : lead.finding.severity;
    return link(
      {finding: lead.key},
      {class: `chip ${look}`, title: `${look} in ${dtype}`, tabindex: -1},
      shortDtype(dtype),
    );
  });
}

function whatHappened({lead}) {
  const {api} = lead.finding;
  // The api and the cause are in the row already.
  const rest = lead.message.startsWith(api) ? lead.message.slice(api.length).replace(/^[,: ]+/, "") : lead.message;
  const told = rest.replace(` (${lead.cause})`, "").replace(` (${lead.cause}; `, " (");
  return [h("b", lead.cause), " ", standingTag(lead), h("small.message", told)];
}

function casesCell({cases, atLeast}) {
  if (!atLeast) return WHOLE.format(cases);
  const title = "This run counted the cases of whole findings, and not those of each cause";
  return h("span", {title}, cases ? `${WHOLE.format(cases)}+` : "–");
}

function noneOf(hidden) {
  if (hidden) return "None match the filters.";
  return data.judged ? "There were none." : "There were none, but no case was judged.";
}

const TARGET_COLUMN = {
  name: "target",
  title: "Target",
  by: (row) => rowTargets(row)[0],
  cell: (row) => rowTargets(row).map((name) => h("div", name)),
};
const DTYPE_COLUMN = {
  name: "dtype",
  title: "Dtype",
  by: (row) => data.dtypes.indexOf(rowDtypes(row)[0]),
  cell: dtypeChips,
};
const CASES_COLUMN = {name: "cases", title: "Cases", by: (row) => row.cases, cell: casesCell};

const FINDING_COLUMNS = [
  {
    name: "severity",
    title: "Severity",
    by: (row) => Number(!row.major),
    cell: (row) => badge(row.major ? "major" : "minor"),
  },
  {
    name: "op",
    title: "Op",
    by: (row) => row.lead.finding.op,
    cell: ({lead}) =>
      opAndApi(link({finding: lead.key}, {class: "opens"}, breakable(lead.finding.op)), lead.finding.api),
  },
  TARGET_COLUMN,
  DTYPE_COLUMN,
  {
    name: "stage",
    title: "Stage",
    by: (row) => row.lead.finding.stage,
    cell: (row) => stageName(row.lead.finding.stage),
  },
  {name: "cause", title: "What happened", by: (row) => row.lead.cause, cell: whatHappened},
  {
    name: "defect",
    title: "Defect",
    by: (row) => row.lead.defect.rank,
    cell: ({lead: {defect}}) => link({defect: defect.id}, {title: defect.title, tabindex: -1}, `#${defect.rank}`),
  },
  CASES_COLUMN,
];

/** Returns the rows of all four, in the order that they are shown. */
function drawFindings(view) {
  const byKind = groupBy(view.witnesses, (witness) => witness.finding.kind);
  const shown = findingsOf(view.witnesses).length;
  $("#matching").textContent = view.narrowed
    ? `${WHOLE.format(shown)} of ${counted(data.findings.length, "finding")}`
    : "";
  return KINDS.flatMap((kind) => {
    const own = byKind.get(kind) ?? [];
    const freshFirst = fold(own).sort((a, b) => b.lead.fresh - a.lead.fresh);
    const rows = sorted(freshFirst, FINDING_COLUMNS, "sort");
    const count = findingsOf(own).length;
    const none = noneOf(data.findings.some((finding) => finding.kind === kind));
    $(`nav [data-kind=${kind}]`).textContent = WHOLE.format(count);
    $(`#${kind} .note`).textContent = count ? `${counted(count, "finding")} in ${counted(rows.length, "row")}` : none;
    if (count) drawTable($(`#${kind} .body`), rows, FINDING_COLUMNS, "sort");
    else fill($(`#${kind} .body`));
    return rows;
  });
}

const CONVENTION_COLUMNS = [
  {name: "op", title: "Op", by: (row) => row.op, cell: (row) => opAndApi(h("b", row.op), row.api)},
  {
    name: "target",
    title: "Target",
    by: (row) => row.targets[0] ?? "",
    cell: (row) => row.targets.map((name) => h("div", name)),
  },
  {
    name: "differs",
    title: "How it differs",
    cell: (row) => [row.defaults.map((text) => h("div", h("code", text))), row.note],
  },
  {name: "limits", title: "Limits", cell: (row) => row.limits.join("; ")},
];

function drawConventions({conventions: rows}) {
  $("nav [data-kind=conventions]").textContent = WHOLE.format(rows.length);
  const body = $("#conventions .body");
  if (rows.length) drawTable(body, sorted(rows, CONVENTION_COLUMNS, "order"), CONVENTION_COLUMNS, "order");
  else if (data.conventions.length) fill(body, h("p.empty", "None match the filters."));
  else fill(body, h("p.empty", "This run stored none. ", h("code", "layerdiff list conventions"), " shows them all."));
}
