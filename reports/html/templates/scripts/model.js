// The run as the page reads it, and what the filters leave of it.

const data = JSON.parse($("#overview").textContent);
const TARGETS = data.targets.map((target) => target.name);
const OPS = new Map(data.ops.map((op, index) => [op.name, {...op, index}]));
const SHORT = new Map(data.short);
const KINDS = ["dtype", "value", "stability", "error"];
const DECIDED = new Set(["major", "minor", "known", "agrees"]);

/** One for each cause of each finding, the most pressing first. */
const WITNESSES = data.findings.flatMap((finding) =>
  finding.witnesses.map((witness) => ({
    ...witness,
    finding,
    row: [finding.kind, finding.api, finding.op, finding.stage, witness.cause, witness.raises].join("\n"),
  })),
);
const BY_KEY = new Map(WITNESSES.map((witness) => [witness.key, witness]));
const BY_OP = groupBy(WITNESSES, (witness) => witness.finding.op);
const IDLE = data.dtypes.filter((_, index) =>
  data.ops.every((op) => op.cells.every((own) => own[index][0].startsWith("not "))),
);

function cellOf(op, target, dtype) {
  const [name, cases, failed] = op.cells[TARGETS.indexOf(target)][data.dtypes.indexOf(dtype)];
  return {name, cases, failed};
}

const shortDtype = (dtype) => SHORT.get(dtype) ?? dtype;
const badge = (name) => h("span.badge", {class: stateClass(name)}, `${data.states[name].mark} ${name}`);
const stateClass = (name) => name.replace(" ", "-");

const unpacked = new Map();

/** A promise of an op's tallies and exhibits. They are read only when asked for, so that a large page opens at once. */
function numbersOf(op) {
  if (!unpacked.has(op.name))
    unpacked.set(op.name, unpack(document.querySelectorAll(".numbers")[op.index].textContent));
  return unpacked.get(op.name);
}

const unpack = async (text) => (text.startsWith("{") ? JSON.parse(text) : inflate(text).json());

/** A Response, from gzip in base64. */
function inflate(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i); // Uint8Array.from is far slower
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip")));
}

/** Whether a target that decided this op and dtype lacks the witness's cause at its stage. */
function setsApart(witness) {
  const {op, dtype, stage} = witness.finding;
  const same = (other) =>
    other.cause === witness.cause && other.finding.dtype === dtype && other.finding.stage === stage;
  const sharing = new Set(
    BY_OP.get(op)
      .filter(same)
      .map((other) => other.finding.target),
  );
  return TARGETS.some((target) => !sharing.has(target) && DECIDED.has(cellOf(OPS.get(op), target, dtype).name));
}

function searchText({finding, cause, message, standing}) {
  const {id, target, api, op, dtype, stage, kind, severity, note} = finding;
  const place = [id, target, api, op, OPS.get(op).family, dtype, shortDtype(dtype), stage, stageName(stage)];
  return [...place, kind, severity, note, cause, message, standing].join("\n").toLowerCase();
}

/** A case id is noise in which a short word, such as "nan", would be found by chance. */
const mentions = (witness, word) =>
  (witness.text ??= searchText(witness)).includes(word) ||
  (word.length >= 10 && witness.command.toLowerCase().includes(word));

/** What the filters leave. Its `has(texts)` applies the search to other things, and `is(name, value)` one filter. */
function select(filters) {
  const words = filters.q.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (texts) => words.every((word) => texts.join("\n").toLowerCase().includes(word));
  const is = (name, value) => !filters[name] || filters[name] === value;
  const witnesses = WITNESSES.filter((witness) => {
    const {finding} = witness;
    return (
      ["target", "dtype", "stage", "severity"].every((name) => is(name, finding[name])) &&
      is("family", OPS.get(finding.op).family) &&
      (!filters.new || witness.fresh) &&
      words.every((word) => mentions(witness, word)) &&
      (!filters.differ || (witness.apart ??= setsApart(witness)))
    );
  });
  const found = new Set(witnesses.map((witness) => witness.finding.op));
  const ofFindings = filters.stage || filters.severity || filters.new || filters.differ;
  const named = (op) => !ofFindings && is("family", op.family) && has([op.name, op.family]);
  return {
    witnesses,
    ops: [...OPS.values()].filter((op) => found.has(op.name) || named(op)),
    targets: TARGETS.filter((target) => is("target", target)),
    // A budget may end before a dtype's turn. Its columns would only be in the way.
    dtypes: data.dtypes.filter((dtype) => (filters.dtype || !data.judged ? is("dtype", dtype) : !IDLE.includes(dtype))),
    narrowed: Object.values(filters).some(Boolean),
    has,
    is,
  };
}

const findingsOf = (witnesses) => unique(witnesses.map((witness) => witness.finding));

/** One row for a cause of one function, in however many dtypes, modes, devices and back ends it shows. */
function fold(witnesses) {
  return [...groupBy(witnesses, (witness) => witness.row).values()].map((own) => {
    // What is new speaks for the row, or a known major would pass for a new one.
    const lead = own.find((witness) => witness.fresh) ?? own[0];
    const cases = sum(findingsOf(own).map((finding) => finding.count));
    return {witnesses: own, lead, major: lead.finding.severity === "major", cases};
  });
}
