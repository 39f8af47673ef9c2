// The panel of one layer call: every field of its rows, in words.

const PERCENT = new Intl.NumberFormat("en", {style: "percent", maximumSignificantDigits: 2, roundingMode: "trunc"});

const ifMeasured = (field, text) => (row) => row[field] !== null && text(row[field], row);
const headroomMark = (headroom) =>
  isExceeded(headroom) ? h("b.alarm", headroomText(headroom), ", exceeded") : headroomText(headroom);

/** Each is a title, what it means, and a row's value. */
const LINES = [
  ["Status", "", (row) => badge(row.state)],
  ["Own error", "on identical input", ifMeasured("own_error", errorText)],
  [
    "Accumulated error",
    data.comparison ? "against the original's own run" : "against the model in a wider dtype",
    ifMeasured("accumulated_error", errorText),
  ],
  ["Headroom", "to the nearest limit", ifMeasured("headroom", headroomMark)],
  ["To overflow", "headroom", ifMeasured("overflow_headroom", headroomMark)],
  ["To underflow", "headroom", ifMeasured("underflow_headroom", headroomMark)],
  ["To a known defect", "headroom", ifMeasured("defect_headroom", headroomMark)],
  [
    "Largest size",
    "",
    ifMeasured("largest", (size, row) => [
      sizeText(size),
      h("small", row.stage === "gradient" ? "in its cotangent" : "in its input"),
    ]),
  ],
  [
    "Judged",
    "of its results' elements",
    (row) => row.state !== "not judged" && ifMeasured("sampled", PERCENT.format)(row),
  ],
];

/** A text once if all rows share it, and otherwise each with the rows that have it. */
function byRow(rows, text) {
  const groups = [...groupBy(rows, text)];
  function whose(own) {
    const isAll = (field) => rows.every((row) => own.includes(row) === (row[field] === own[0][field]));
    return isAll("dtype") ? own[0].dtype : isAll("stage") ? stageName(own[0].stage) : own.map(placeText).join(", ");
  }
  const line = ([told, own]) => h("div", groups.length > 1 && h("span.note", `${whose(own)}: `), told);
  return groups.filter(([told]) => told).map(line);
}

function numbersTable(rows) {
  const head = h(
    "tr",
    h("td"),
    rows.map((row) => h("th", {scope: "col"}, h("b", row.dtype), h("small", stageName(row.stage)))),
  );
  function line([title, meaning, value]) {
    const cells = rows.map(value);
    const name = h("th", {scope: "row"}, title, meaning && h("small", meaning));
    return (
      cells.some(Boolean) &&
      h(
        "tbody",
        h(
          "tr",
          name,
          cells.map((cell) => h("td", cell || "–")),
        ),
      )
    );
  }
  return h("div.panel.scrolls", h("table.answers", h("thead", head), LINES.map(line)));
}

function layerPanel(call) {
  const {rows} = call;
  function finding(at) {
    const one = FINDINGS[at];
    const defect = DEFECTS.get(one.defect);
    return [
      h("h3", badge(lookOf(one)), ` ${one.dtype}, ${stageName(one.stage)}`),
      h("p.part", "Part of ", link({defect: defect.id}, {}, `defect ${defect.rank}: ${defect.title}`)),
      findingView(one),
    ];
  }
  const depths = unique(rows.map((row) => WHOLE.format(row.depth))).join(" or ");
  return [
    drawerHead(
      nameOf(call),
      [badge(worstStatus(rows)), call === FIRST_CALL && h("span.tag.fresh", "first difference")],
      [call.op, `depth ${depths}`],
    ),
    h(
      "dl.facts",
      fact(
        "Module",
        byRow(rows, (row) => row.module),
      ),
      fact(
        "In the port",
        byRow(rows, (row) => row.partner),
      ),
      fact(
        "Shapes",
        byRow(rows, (row) => row.shapes),
      ),
      fact(
        "Held to",
        byRow(rows, (row) => row.held_to),
      ),
      fact(
        "Nearest limit",
        byRow(rows, (row) => row.limit),
      ),
      fact(
        "Note",
        byRow(rows, (row) => row.note),
      ),
    ),
    h("h3", "Measurements"),
    numbersTable(rows),
    unique(rows.flatMap((row) => row.findings)).map(finding),
  ];
}
