// The ranked list of defects, and the panel of one.

const NAMED_OPS = 3;
const FIRST_MAJORS = 30; // rows, before the reader asks for more

const meaningOf = (sentences, name) => Object.hasOwn(sentences, name) && sentences[name];
const placesOf = (witnesses, name) => unique(witnesses.map((witness) => witness.finding[name]));

/** Unless it was given a reason, a known entry only repeats a message. */
function reasonOf({note}, witnesses) {
  const repeats = (api) => [" at ", ", ", ": "].some((next) => note.startsWith(api + next)) && note.endsWith(")");
  return placesOf(witnesses, "api").some(repeats) ? "" : note;
}

function defectSummary({defect, witnesses}) {
  const ops = placesOf(witnesses, "op");
  const more = ops.length > NAMED_OPS ? ` and ${ops.length - NAMED_OPS} more` : "";
  return [
    link({defect: defect.id}, {class: "opens"}, defect.title),
    " ",
    standingTag(defect),
    h("small.message", ops.length > 1 && `In ${ops.slice(0, NAMED_OPS).join(", ")}${more}. `, `When: ${defect.trigger}`),
  ];
}

const DEFECT_COLUMNS = [
  {name: "rank", title: "Rank", by: (row) => row.defect.rank, cell: (row) => row.defect.rank},
  {
    name: "impact",
    title: "Impact",
    by: (row) => Object.keys(data.impacts).indexOf(row.defect.impact),
    cell: ({defect}) => impactBadge(defect),
  },
  {name: "title", title: "Defect", by: (row) => row.defect.title, cell: defectSummary},
  TARGET_COLUMN,
  DTYPE_COLUMN,
  CASES_COLUMN,
];

function impactBadge({impact, severity, standing, fresh}) {
  const look = standing && !fresh ? "known" : severity;
  return h("span.badge", {class: look, title: severity}, `${data.states[severity].mark} ${impact}`);
}

/** Returns the rows, in the order that they are shown. */
function drawDefects(view) {
  const rows = sorted(
    [...groupBy(view.witnesses, (witness) => witness.defect)]
      .sort(([a], [b]) => a.rank - b.rank)
      .map(([defect, own]) => ({...rowOf(own), defect})),
    DEFECT_COLUMNS,
    "rank",
  );
  const majors = rows.filter((row) => row.witnesses.some(isMajor)).length;
  const some = `${WHOLE.format(majors)} major and ${WHOLE.format(rows.length - majors)} minor, the most pressing first.`;
  const conventions = view.conventions.length;
  $("nav [data-kind=defects]").textContent = WHOLE.format(rows.length);
  fill(
    $("#defects .note"),
    rows.length ? some : noneOf(DEFECTS.size > 0),
    state.worst && ` Only those that are ${state.worst} at their worst are listed.`,
    state.q && conventions > 0 && [" ", link({at: "conventions"}, {}, `See also ${counted(conventions, "convention")}.`)],
  );
  if (rows.length) drawTable($("#defects .body"), rows, DEFECT_COLUMNS, "rank", Math.min(majors, FIRST_MAJORS));
  else fill($("#defects .body"));
  return rows;
}

/** The first that has every target's answer. Jobs and runs that were apart may each have led with another. */
async function bestShown({witnesses, leading, severity}) {
  const own = witnesses.slice(0, leading).filter((witness) => witness.finding.severity === severity);
  const numbers = await Promise.all(own.map((witness) => numbersOf(OPS.get(witness.finding.op))));
  const gaps = own.map(({finding, key}, index) => {
    const exhibit = numbers[index].exhibits[key];
    return exhibit ? notAsked(finding, exhibit).length : Infinity;
  });
  const best = gaps.indexOf(Math.min(...gaps));
  return [own[best], numbers[best]];
}

async function defectPanel(defect) {
  const [witness, numbers] = await bestShown(defect);
  const {api, target, dtype, stage} = witness.finding;
  const all = (name) => placesOf(defect.witnesses, name);
  const member = (one) => [
    badge(one.finding.severity),
    h("span", one.finding.target, h("small", `${shortDtype(one.finding.dtype)}, ${stageName(one.finding.stage)}`)),
    h("span", breakable(one.finding.api), " ", whatHappened({lead: one})),
  ];
  return [
    drawerHead(
      defect.title,
      [badge(defect.severity), standingTag(defect)],
      [`defect ${defect.rank} of ${DEFECTS.size}`, defect.id, all("target").join(", ")],
    ),
    h(
      "dl.facts",
      fact("Impact", h("b", defect.impact, ". "), meaningOf(data.impacts, defect.impact)),
      fact("Trigger", defect.trigger),
      fact("Ops", all("op").join(", ")),
      fact(defect.fresh ? "Note" : "Reason", reasonOf(defect, defect.witnesses)),
      fact("Link", defect.link && h("code", defect.link)),
    ),
    h("h3", "A case that shows it", h("span.note", ` ${[target, api, dtype, stageName(stage)].join(" · ")}`)),
    witnessView(witness, numbers.exhibits[witness.key], defect),
    h("h3", "Where it shows", h("span.note", ` ${counted(findingsOf(defect.witnesses).length, "finding")}`)),
    h(
      "ul.panel.picks.members",
      defect.witnesses.map((one) => h("li", link({finding: one.key}, {}, member(one)))),
    ),
    chartsFor(numbers, target, dtype),
  ];
}
