// The findings, by defect.

const NAMED_LAYERS = 3;
const LISTED_LAYERS = 500; // in the drawer. The tree has them all.

const callsOf = (findings) => unique(findings.flatMap((finding) => finding.calls)).map((key) => CALL_OF.get(key));
const lookOf = ({severity, known}) => (known ? "known" : severity);

/** A finding has no call if the model's table lacks its layer. */
const layerOf = (finding) => (finding.calls.length ? callLink(CALL_OF.get(finding.calls[0])) : nameOf(finding));

function defectCell({defect, findings: [lead]}) {
  return [
    link({defect: defect.id}, {class: "opens"}, defect.title),
    h("small.message", lead.message),
    lead.replay &&
      h(
        "div.replay",
        h("code", lead.replay),
        copyButton("Copy", () => lead.replay, "Copy: Replay"),
      ),
  ];
}

function layersCell({findings}) {
  const calls = [...groupBy(callsOf(findings), (call) => call.layer).values()].map(([first]) => first);
  if (!calls.length) return nameOf(findings[0]);
  const more = calls.length - NAMED_LAYERS;
  const named = calls.slice(0, NAMED_LAYERS).map((call) => h("div", callLink(call)));
  return [named, more > 0 && h("small", `and ${WHOLE.format(more)} more`)];
}

function whereCell({findings}) {
  return [...groupBy(findings, placeText)].map(([place, own]) => {
    const look = STATUSES.find((status) => own.some((one) => lookOf(one) === status));
    return h("span.chip", {class: look, title: look}, place);
  });
}

const DEFECT_COLUMNS = [
  {name: "severity", title: "Severity", by: (row) => row.defect.rank, cell: ({defect}) => badge(lookOf(defect))},
  {name: "title", title: "Defect", by: (row) => row.defect.title, cell: defectCell},
  {name: "layers", title: "Layers", by: (row) => callsOf(row.findings).length, falls: true, cell: layersCell},
  {name: "where", title: "In", cell: whereCell},
];

/** Returns the rows, in the order that they are shown. */
function drawDefects(view) {
  const kept = (defect) => defect.findings.filter((at) => view.findings.has(at)).map((at) => FINDINGS[at]);
  const all = [...DEFECTS.values()].map((defect) => ({defect, findings: kept(defect)}));
  const rows = sorted(
    all.filter((row) => row.findings.length),
    DEFECT_COLUMNS,
    "rank",
  );
  const some = `${counted(view.findings.size, "finding")} of ${counted(rows.length, "defect")}.`;
  $("nav [data-kind=defects]").textContent = WHOLE.format(rows.length);
  $("#defects .note").textContent = rows.length ? some : DEFECTS.size ? "None match the filters." : "There are none.";
  if (rows.length) drawTable($("#defects .body"), rows, DEFECT_COLUMNS, "rank");
  else fill($("#defects .body"));
  return rows;
}

function findingView({cause, message, inputs, note, address, replay}) {
  const meaning = Object.hasOwn(data.causes, cause) && data.causes[cause];
  return [
    h("p.cause", h("b", cause, meaning && ": "), meaning),
    h("pre.message", {tabindex: 0}, message),
    inputs && h("pre", {tabindex: 0, "aria-label": "Inputs"}, inputs),
    (note || address) && h("p.remark", h("b", "Note:"), note, " ", address && h("code", address)),
    replay && codeBlock(data.comparison ? "Find it again" : "Replay this layer", replay),
  ];
}

function defectPanel(defect) {
  const findings = defect.findings.map((at) => FINDINGS[at]);
  const [lead] = findings;
  const places = findings.flatMap((one) =>
    (one.calls.length ? one.calls : [null]).map((key) => [one, CALL_OF.get(key)]),
  );
  function member([finding, call]) {
    const told = [
      badge(lookOf(finding)),
      h("span", placeText(finding)),
      h("span", h("b", breakable(nameOf(call ?? finding))), h("small.message", finding.message)),
    ];
    return h("li", call ? link({layer: call.key}, {}, told) : h("a", told));
  }
  return [
    drawerHead(defect.title, badge(lookOf(defect)), [`defect ${defect.rank} of ${DEFECTS.size}`, defect.id]),
    h(
      "dl.facts",
      fact("Layer", layerOf(lead), ` in ${lead.dtype}, ${stageName(lead.stage)}`),
      fact("Trigger", defect.trigger),
    ),
    findingView(lead),
    h(
      "h3",
      "Where it shows",
      h("span.note", ` ${counted(findings.length, "finding")} in ${counted(defect.layers, "layer")}`),
    ),
    h("ul.panel.picks.members", places.slice(0, LISTED_LAYERS).map(member)),
    places.length > LISTED_LAYERS &&
      h("p.note", `The other ${WHOLE.format(places.length - LISTED_LAYERS)} are in the tree.`),
  ];
}
