// The model as the page reads it, and what the filters leave of it.

const PAINTED = data.dtypes;
const AMPLE = 6; // as a power of ten. More headroom than this, as bfloat16 has, would only hide the rest.
const STATUSES = Object.keys(data.states); // the worst first

const FINDINGS = data.findings;
const DEFECTS = new Map(data.defects.map((defect, index) => [defect.id, {...defect, rank: index + 1}]));

/** A call has a row for each dtype and stage. JSON has no NaN or inf, so those come as text. */
const CALLS = data.calls.map(({rows, ...call}, place) => {
  Object.assign(call, {place, rows: rows.map(() => ({call}))});
  rows.forEach((values, at) => data.fields.forEach((name, index) => (call.rows[at][name] = values[index])));
  for (const row of call.rows) for (const name of data.numbers) if (row[name] !== null) row[name] = Number(row[name]);
  return call;
});
const CALL_OF = new Map(CALLS.map((call) => [call.key, call]));
const ROWS = CALLS.flatMap((call) => call.rows);
const HAS_HEADROOM = ROWS.some((row) => row.headroom !== null);
const FIRST_CALL = CALL_OF.get(data.first);

const nameOf = (call) => call.layer || "the model itself";
const partnersOf = (rows) => unique(rows.map((row) => row.partner).filter(Boolean));
const callLink = (call, attributes = {}) => link({layer: call.key}, attributes, breakable(nameOf(call)));

/** How bad a value is, for sorting. NaN is the worst, as an error and as a headroom. */
const errorRank = (error) => (Number.isNaN(error) ? Infinity : error);
const headroomRank = (headroom) => (Number.isNaN(headroom) ? -1 : headroom);
const isExceeded = (headroom) => headroom !== null && !(headroom >= 1);
const isAmple = (headroom) => headroom >= 10 ** AMPLE;

/** The row whose value is worst, of those that have one. */
function worstRow(rows, field) {
  const badness = field === "headroom" ? (row) => -headroomRank(row[field]) : (row) => errorRank(row[field]);
  return rows.reduce(
    (worst, row) => (row[field] !== null && (!worst || badness(row) > badness(worst)) ? row : worst),
    null,
  );
}

const worstStatus = (rows) => STATUSES[rows.reduce((least, row) => Math.min(least, STATUSES.indexOf(row.state)), 99)];

const unfinite = (value) => (Number.isNaN(value) ? "NaN" : value < 0 ? "−∞" : "∞");
const scientific = (value, digits) => value.toExponential(digits - 1).replace("+", "");

function errorText(error) {
  return !Number.isFinite(error) ? unfinite(error) : error ? scientific(error, 2) : "0";
}

function sizeText(size) {
  if (!Number.isFinite(size)) return unfinite(size);
  const plain = !size || (Math.abs(size) >= 0.01 && Math.abs(size) < 1e5);
  return plain ? size.toLocaleString("en", {maximumSignificantDigits: 3}) : scientific(size, 2);
}

/** A limit that is exceeded must not be rounded up to one that is just kept. */
const headroomText = (headroom) =>
  Number.isFinite(headroom) ? `${sizeText(headroom < 1 ? Math.min(headroom, 0.999) : headroom)}×` : unfinite(headroom);

const MEASURES = {
  own_error: {title: "Own error", text: errorText},
  accumulated_error: {title: "Accumulated error", text: errorText},
  ...(HAS_HEADROOM && {headroom: {title: "Headroom", text: headroomText}}),
};

const placeText = (row) => `${shortDtype(row.dtype)} ${stageName(row.stage)}`;

function wordsOfCall(call) {
  const told = (row) => [row.module, row.partner, row.note, ...row.findings.map((at) => FINDINGS[at].cause)];
  return (call.words ??= wordsOf(call.layer, call.op, ...unique(call.rows.flatMap(told))));
}

let everyWord;
const SEARCHED = {
  dtypes: data.dtypes,
  stages: data.stages,
  targets: [],
  vocabulary: () => (everyWord ??= new Set(CALLS.flatMap((call) => [...wordsOfCall(call)]))),
};

/** "h.1" is a part of the name "h.1.mlp", but not of "h.10". */
function holds(name, part) {
  const pieces = name.toLowerCase().split(part);
  return pieces.slice(1).some((rest) => !(/\d$/.test(part) && /^\d/.test(rest)));
}

/** What the filters leave. Its `findings` are places in FINDINGS. */
function select(filters) {
  const terms = filters.q.toLowerCase().split(/\s+/);
  const isPath = (term) => /[./]/.test(term);
  const [paths, search] = [
    terms.filter(isPath),
    parseSearch(terms.filter((term) => !isPath(term)).join(" "), SEARCHED),
  ];
  const is = (name, value) => !filters[name] || filters[name] === value;
  const hasDtype = (dtype) => is("dtype", dtype) && search.hasDtype(dtype);
  const hasStage = (stage) => is("stage", stage) && search.hasStage(stage);
  const named = (call) =>
    paths.every((path) => [call.layer, ...partnersOf(call.rows)].some((name) => holds(name, path))) &&
    search.hasText(() => wordsOfCall(call));
  const kept = (row) => hasDtype(row.dtype) && hasStage(row.stage) && is("status", row.state);
  const rows = CALLS.filter(named).flatMap((call) => call.rows.filter(kept));
  const narrowed = NARROWING.some((name) => filters[name]);
  return {
    rows,
    findings: narrowed ? new Set(rows.flatMap((row) => row.findings)) : new Set(FINDINGS.keys()),
    dtypes: data.dtypes.filter(hasDtype),
    stages: data.stages.filter(hasStage),
    narrowed,
  };
}
