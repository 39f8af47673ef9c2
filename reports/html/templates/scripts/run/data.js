// The run as the page reads it, and what the filters leave of it.

const TARGETS = data.targets.map((target) => target.name);
const PAINTED = unique([...TARGETS, ...data.trend.map((point) => point.target)]); // with those of earlier runs
const OPS = new Map(data.ops.map((op, index) => [op.name, {...op, index}]));
const KINDS = ["dtype", "value", "stability", "error"];
const DECIDED = new Set(["major", "minor", "known", "agrees"]);

/** One for each cause of each finding, the most pressing first. */
const WITNESSES = data.findings.flatMap((finding) =>
  finding.witnesses.map((witness) => ({...witness, finding})),
);
const BY_KEY = new Map(WITNESSES.map((witness) => [witness.key, witness]));
const DEFECTS = new Map(
  data.defects.map((defect, index) => [
    defect.id,
    {...defect, rank: index + 1, witnesses: defect.witnesses.map((key) => BY_KEY.get(key))},
  ]),
);
for (const defect of DEFECTS.values()) {
  for (const witness of defect.witnesses) {
    const {kind, api, op, stage} = witness.finding;
    Object.assign(witness, {defect, row: [defect.id, kind, api, op, stage, witness.cause, witness.raises].join("\n")});
  }
}
const BY_OP = groupBy(WITNESSES, (witness) => witness.finding.op);
const IDLE = data.dtypes.filter((_, index) =>
  data.ops.every((op) => op.cells.every((own) => own[index][0].startsWith("not "))),
);

function cellOf(op, target, dtype) {
  const [name, cases, failed] = op.cells[TARGETS.indexOf(target)][data.dtypes.indexOf(dtype)];
  return {name, cases, failed};
}

const isMajor = (witness) => witness.finding.severity === "major";

const unpacked = new Map();

/** A promise of an op's tallies and exhibits. They are read only when asked for, so that a large page opens at once. */
function numbersOf(op) {
  if (!unpacked.has(op.name))
    unpacked.set(op.name, unpack(document.querySelectorAll(".numbers")[op.index].textContent));
  return unpacked.get(op.name);
}

const unpack = async (text) => (text.startsWith("{") ? JSON.parse(text) : inflate(text).json());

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

function wordsOfWitness(witness) {
  const {finding, defect, cause, message, inputs, note, standing} = witness;
  const place = [finding.id, finding.api, finding.op, OPS.get(finding.op).family, stageName(finding.stage)];
  const told = [finding.kind, finding.severity, cause, message, inputs, note, standing];
  return (witness.words ??= wordsOf(...place, ...told, defect.id, defect.title, defect.impact, defect.trigger));
}

const wordsOfOp = (op) => (op.words ??= wordsOf(op.name, op.family));
const wordsOfConvention = (row) =>
  (row.words ??= wordsOf(row.op, OPS.get(row.op)?.family, row.api, row.note, ...row.defaults, ...row.limits));

let everyWord;
const SEARCHED = {
  dtypes: data.dtypes,
  stages: unique([...STAGES.keys(), ...data.findings.map((finding) => finding.stage)]),
  targets: TARGETS,
  vocabulary: () =>
    (everyWord ??= [
      ...WITNESSES.map(wordsOfWitness),
      ...[...OPS.values()].map(wordsOfOp),
      ...data.conventions.map(wordsOfConvention),
    ].reduce((all, words) => (words.forEach((word) => all.add(word)), all), new Set())),
};

/** What the filters leave. Its `is(name, value)` applies one of them to other things. */
function select(filters) {
  const search = parseSearch(filters.q, SEARCHED);
  const is = (name, value) => !filters[name] || filters[name] === value;
  const matching = WITNESSES.filter((witness) => {
    const {finding} = witness;
    return (
      ["target", "dtype", "stage", "severity"].every((name) => is(name, finding[name])) &&
      is("family", OPS.get(finding.op).family) &&
      search.hasDtype(finding.dtype) &&
      search.hasStage(finding.stage) &&
      search.hasTarget(finding.target, finding.api) &&
      search.hasText(() => wordsOfWitness(witness), witness.command) &&
      (!filters.differ || (witness.apart ??= setsApart(witness)))
    );
  });
  const majors = new Set(matching.filter(isMajor).map((witness) => witness.defect));
  const witnesses = matching.filter(
    (witness) => is("worst", majors.has(witness.defect) ? "major" : "minor") && (!filters.new || witness.fresh),
  );
  const [ops, targets] = ["op", "target"].map((name) => new Set(witnesses.map((witness) => witness.finding[name])));
  const ofFindings = filters.stage || filters.severity || filters.worst || filters.new || filters.differ;
  const named = (op) => !ofFindings && !search.byStage && is("family", op.family) && search.hasText(() => wordsOfOp(op));
  // A budget may end before a dtype's turn. Its columns would only be in the way.
  const busy = (dtype) => (filters.dtype || !data.judged ? is("dtype", dtype) : !IDLE.includes(dtype));
  const concerns = (row) => row.targets.some((target) => is("target", target) && search.hasTarget(target, row.api));
  return {
    witnesses,
    kept: new Set(witnesses),
    ops: [...OPS.values()].filter((op) => ops.has(op.name) || named(op)),
    targets: TARGETS.filter((target) => is("target", target) && (search.hasTarget(target) || targets.has(target))),
    dtypes: data.dtypes.filter((dtype) => busy(dtype) && search.hasDtype(dtype)),
    conventions: data.conventions.filter(
      (row) => is("family", OPS.get(row.op)?.family) && concerns(row) && search.hasText(() => wordsOfConvention(row)),
    ),
    narrowed: Object.values(filters).some(Boolean),
    is,
  };
}

const witnessesIn = (op, target, dtype) =>
  (BY_OP.get(op.name) ?? []).filter(({finding}) => finding.target === target && finding.dtype === dtype);

/** A cell with only the findings that the filters leave. If `atLeast`, more of its cases may have failed by those. */
function cellInView(op, target, dtype, view) {
  const [cell, all] = [cellOf(op, target, dtype), view.narrowed ? witnessesIn(op, target, dtype) : []];
  const own = all.filter((witness) => view.kept.has(witness));
  if (own.length === all.length) return cell;
  const open = own.filter((witness) => witness.fresh || !witness.standing);
  const name = open.some(isMajor) ? "major" : open.length ? "minor" : own.length ? "known" : "filtered out";
  // One case may fail in several stages and ways, so the counts of findings do not add up.
  const parts = [...groupBy(own, (witness) => witness.finding).values()].map(casesOf);
  const failed = Math.min(cell.failed, Math.max(0, ...parts.map((part) => part.cases)));
  const exact = !own.length || (parts.length === 1 && !parts[0].atLeast) || failed === cell.failed;
  return {name, cases: cell.cases, failed: exact ? failed : Math.max(failed, 1), atLeast: !exact};
}

const findingsOf = (witnesses) => unique(witnesses.map((witness) => witness.finding));

/** How often these showed. An earlier release counted only whole findings, so of a part of one it is not known. */
function casesOf(witnesses) {
  const counts = [...groupBy(witnesses, (witness) => witness.finding)].flatMap(([finding, own]) =>
    own.length === finding.witnesses.length ? [finding.count] : own.map((witness) => witness.count),
  );
  return {cases: sum(counts), atLeast: counts.includes(0)};
}

function rowOf(witnesses) {
  // What is new speaks for the row, or a known major would pass for a new one.
  const lead = witnesses.find((witness) => witness.fresh) ?? witnesses[0];
  return {witnesses, lead, major: isMajor(lead), ...casesOf(witnesses)};
}

/** One row for a cause of one function, in however many dtypes, modes, devices and back ends it shows. */
const fold = (witnesses) => [...groupBy(witnesses, (witness) => witness.row).values()].map(rowOf);
