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
    const {lead} = fold(row.witnesses.filter((witness) => witness.finding.dtype === dtype))[0];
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
  {
    name: "target",
    title: "Target",
    by: (row) => rowTargets(row)[0],
    cell: (row) => rowTargets(row).map((name) => h("div", name)),
  },
  {name: "dtype", title: "Dtype", by: (row) => data.dtypes.indexOf(rowDtypes(row)[0]), cell: dtypeChips},
  {
    name: "stage",
    title: "Stage",
    by: (row) => row.lead.finding.stage,
    cell: (row) => stageName(row.lead.finding.stage),
  },
  {name: "cause", title: "What happened", by: (row) => row.lead.cause, cell: whatHappened},
  {name: "cases", title: "Cases", by: (row) => row.cases, cell: (row) => WHOLE.format(row.cases)},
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
    const hidden = data.findings.some((finding) => finding.kind === kind);
    const none = hidden
      ? "None match the filters."
      : data.judged
        ? "There were none."
        : "There were none, but no case was judged.";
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

function drawConventions({has, is}) {
  const rows = data.conventions.filter(
    (row) =>
      is("family", OPS.get(row.op)?.family) &&
      row.targets.some((target) => is("target", target)) &&
      has([row.op, OPS.get(row.op)?.family, row.api, row.note, ...row.targets, ...row.defaults, ...row.limits]),
  );
  const body = $("#conventions .body");
  if (rows.length) drawTable(body, sorted(rows, CONVENTION_COLUMNS, "order"), CONVENTION_COLUMNS, "order");
  else if (data.conventions.length) fill(body, h("p.empty", "None match the filters."));
  else fill(body, h("p.empty", "This run stored none. ", h("code", "layerdiff list conventions"), " shows them all."));
}
