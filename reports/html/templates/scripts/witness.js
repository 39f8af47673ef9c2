// One witness in full: its cause, inputs, every target's answer, and how to see it again.

const NIGHT_MARKS = new Map([
  ["seen", "●"],
  ["not seen", "○"],
  ["not run", "·"],
]);

function witnessView(witness, exhibit) {
  const {finding} = witness;
  const unasked = exhibit ? notAsked(finding, exhibit) : [];
  const everyone = data.targets.filter(
    ({name}) => name !== finding.target && cellOf(OPS.get(finding.op), name, finding.dtype).name !== "not offered",
  );
  const askAll = [witness.command, ...everyone.map(({word}) => `--target ${word}`)].join(" ");
  const meaning = Object.hasOwn(data.causes, witness.cause) && data.causes[witness.cause];
  // Unless it was given a reason, a known entry only repeats a message.
  const note =
    [" at ", ", ", ": "].some((next) => finding.note.startsWith(finding.api + next)) && finding.note.endsWith(")")
      ? ""
      : finding.note;
  return [
    h("p.cause", h("b", witness.cause, meaning && ": "), meaning),
    h("pre.message", {tabindex: 0}, witness.message),
    (note || finding.link) && h("p.remark", h("b", "Note:"), note, " ", finding.link && h("code", finding.link)),
    exhibit && meter(exhibit),
    witness.inputs && [h("h3", "Shrunk inputs"), h("pre", {tabindex: 0}, witness.inputs)],
    h("h3", "Answers", exhibit && h("span.note", ` ${exhibit.result}, of shape [${exhibit.shape.join(", ")}]`)),
    exhibit ? answers(exhibit) : worstElement(witness),
    unasked.length > 0 &&
      h("p.note", `Not asked in this run: ${unasked.join(", ")}. The second command below asks them.`),
    codeBlock("Repro command", witness.command),
    (!exhibit || unasked.length > 0) && everyone.length > 0 && codeBlock("On every target", askAll),
    exhibit?.script
      ? codeBlock("Standalone script", exhibit.script)
      : codeBlock("To get a standalone script", `${witness.command} --script`),
    h("p.note", `Finding ${finding.id} showed in ${counted(finding.count, "case")}.`, historyOf(finding)),
  ];
}

function notAsked({op, dtype}, {replies}) {
  const asked = new Set(replies.filter((reply) => reply.outcome !== "not asked").map((reply) => reply.target));
  return TARGETS.filter((target) => !asked.has(target) && cellOf(OPS.get(op), target, dtype).name !== "not offered");
}

function historyOf({history}) {
  if (!history.length) return null;
  const nights = nightNames();
  const marks = history.map((how, night) => h("span", {title: `${nights[night]}: ${how}`}, NIGHT_MARKS.get(how)));
  return [
    ` Seen in ${history.filter((how) => how === "seen").length} of ${history.length} runs: `,
    h("span.history", marks),
  ];
}

const isNumber = (text) => !/^-?(nan|inf)$|^any$/.test(text);
const hasLastPlace = (text) => isNumber(text) && Number(text) !== 0;

/** The error against what was allowed, at the element of the message. */
function meter({focus, allowed, want, replies: [own]}) {
  if (focus === null || !own.ulps.length || !isNumber(want[focus])) return null;
  if (!hasLastPlace(want[focus]))
    return (
      isNumber(own.values[focus]) && h("p.note", "The true value is 0, which has no last place to count the error in.")
    );
  const [error, bound] = [isNumber(own.values[focus]) ? Number(own.ulps[focus]) : Infinity, Number(allowed[focus])];
  if (!(error > bound)) return null; // as when only the total over tied elements is wrong
  const fact = (value, label) => h("div", h("b", value), h("small", label));
  const times = error < Infinity && fact(`${rough(error / bound)}×`, "the allowance");
  return h("div.meter", fact(rough(error), "ulps of error"), fact(rough(bound), "ulps allowed for rounding"), times);
}

function answers({indices, want, allowed, replies}) {
  const inUlps = (value, before = "") => h("small", `${before}${rough(value)} ulps`);
  const reference = want.map((value, i) =>
    h("td", value, i < allowed.length && hasLastPlace(value) && inUlps(allowed[i], "± ")),
  );
  function row(reply) {
    const cells = reply.values.map((value, i) => {
      const wrong = reply.wrong.includes(i);
      const content = [value, wrong && h("span.cross", {role: "img", "aria-label": "wrong"}, "✕")];
      return h(
        "td",
        {class: wrong ? "wrong" : null},
        content,
        isNumber(value) && hasLastPlace(want[i]) && inUlps(reply.ulps[i]),
      );
    });
    const unseen = reply.wrong_in_all - reply.wrong.length;
    const note = [unseen > 0 && `${counted(unseen, "more element")} wrong`, reply.note].filter(Boolean).join("; ");
    const head = h(
      "th",
      {scope: "row", rowspan: cells.length && note ? 2 : null},
      reply.target,
      " ",
      outcomeOf(reply),
      h("small", breakable(reply.api)),
    );
    const remark = h("td.remark", {colspan: indices.length || 1}, note);
    return h("tbody", h("tr", head, cells.length ? cells : remark), cells.length > 0 && note && h("tr", remark));
  }
  const columns = indices.map((index) => h("th", {scope: "col"}, index === "[]" ? "value" : index));
  const table = h(
    "table.answers",
    indices.length > 0 && [
      h("thead", h("tr", h("td"), columns)),
      h("tbody.reference", h("tr", h("th", {scope: "row"}, "reference"), reference)),
    ],
    replies.filter((reply) => reply.outcome !== "not asked").map(row),
  );
  return h("div.panel.scrolls", {tabindex: 0}, table);
}

/** Of the whole case, and so of its other results too. */
function outcomeOf({outcome}) {
  return h("span.outcome", {class: outcome === "failed" ? "major" : outcome === "agreed" && "agrees"}, outcome);
}

/** All that a run stored which has no exhibit of this witness. */
function worstElement({finding, got, want}) {
  const row = (name, cell) => h("tbody", h("tr", h("th", {scope: "row"}, name), cell));
  return h(
    "div.panel.scrolls",
    h("table.answers.brief", row("reference", h("td", want)), row(finding.target, h("td.wrong", got))),
  );
}
