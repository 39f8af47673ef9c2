// What a search means. It goes by whole words, so that float16 is not bfloat16, and all of its terms must match.

/** The words of each line stand for one another. */
const SYNONYMS = new Map(
  [
    "float64 f64 fp64 double",
    "float32 f32 fp32 single",
    "bfloat16 bf16",
    "float16 f16 fp16 half",
    "float8_e4m3fn e4m3 e4m3fn",
    "float8_e5m2 e5m2",
    "int32 i32 int integer",
    "torch pytorch",
    "tensorflow tf",
    "gradient gradients grad backward",
    "eps epsilon",
    "norm normalization normalisation",
    "layernorm layernormalization",
    "batchnorm batchnormalization",
    "groupnorm groupnormalization",
    "conv convolution",
    "pool pooling",
    "avg average",
    "attention sdpa",
    "dim axis",
    "inf infinity",
    "crash crashes segfault sigsegv",
    "exception raises",
    "regression regressions",
  ].flatMap((line) => line.split(" ").map((word, _, words) => [word, words])),
);
const LONGEST_NAME = 5; // parts
const CASE_LETTERS = 10; // A case id is noise, in which a shorter word such as "nan" would be found by chance.

const namesIn = (text) => text.match(/[\p{L}\p{N}_]+/gu) ?? [];

/** max_pool2d and MaxPool2d both hold max, pool2d and maxpool2d, and those without their rank. */
function wordsOf(...texts) {
  const words = new Set();
  for (const name of new Set(namesIn(texts.join(" ")))) {
    const parts = name.split(/_+|(?<=\p{Ll})(?=\p{Lu})/u).map((part) => part.toLowerCase());
    for (let from = 0; from < parts.length; from++) {
      for (let to = from + 1; to <= Math.min(from + LONGEST_NAME, parts.length); to++) {
        const word = parts.slice(from, to).join("");
        words.add(word).add(word.replace(/(?<=[a-z])[123]d$/, ""));
      }
    }
    words.add(parts.join(""));
  }
  return words;
}

/**
 * A term that names a dtype, a stage or a target is held to that alone, or "float32" would find every message that
 * says "right in float32". `vocabulary()` has all words of the report: a term that is none may be the start of one.
 */
function parseSearch(query, {dtypes, stages, targets, vocabulary}) {
  const search = {dtypes: [], stages: [], targets: [], texts: []};
  for (const typed of query.toLowerCase().split(/\s+/).filter(Boolean)) {
    const terms = [];
    for (const name of namesIn(typed)) {
      const word = name.replaceAll("_", "");
      const forms = SYNONYMS.get(word) ?? [word];
      const among = (names) => names.filter((one) => forms.includes(one.replaceAll("_", "")));
      const whole = (words) => forms.some((form) => words.has(form));
      const begun = (words) => [...words].some((one) => one.startsWith(word));
      if (among(dtypes).length) search.dtypes.push(...among(dtypes));
      else if (among(stages).length) search.stages.push(...among(stages));
      else if (targets.some((target) => whole(wordsOf(target)))) search.targets.push(whole);
      else terms.push(SYNONYMS.has(word) || whole(vocabulary()) ? whole : begun);
    }
    const inCase = (command) => typed.length >= CASE_LETTERS && command.toLowerCase().includes(typed);
    if (terms.length) search.texts.push((words, command) => terms.every((term) => term(words)) || inCase(command));
  }
  // "keras torch" means one target, and "jax torch" two.
  const namedBy = (how) => targets.filter((target) => search.targets[how]((term) => term(wordsOf(target))));
  const named = namedBy("every").length ? namedBy("every") : namedBy("some");
  return {
    hasDtype: (dtype) => !search.dtypes.length || search.dtypes.includes(dtype),
    hasStage: (stage) => !search.stages.length || search.stages.includes(stage),
    hasTarget: (target, api = "") => named.includes(target) || search.targets.every((term) => term(wordsOf(api))),
    hasText: (words, command = "") => search.texts.every((term) => term(words(), command)),
    byStage: search.stages.length > 0,
  };
}
