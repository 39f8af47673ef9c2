// One witness in full: its cause, inputs, every target's answer, and how to see it again.

const NIGHT_MARKS = new Map([
  ["seen", "●"],
  ["not seen", "○"],
  ["not run", "·"],
]);

/** What the panel around it has `said` already, it leaves out. */
function witnessView(witness, exhibit, said = {}) {
  const {finding} = witness;
  const unasked = exhibit ? notAsked(finding, exhibit) : [];
  const everyone = data.targets.filter(
    ({name}) => name !== finding.target && cellOf(OPS.get(finding.op), name, finding.dtype).name !== "not offered",
  );
  const askAll = [witness.command, ...everyone.map(({word}) => `--target ${word}`)].join(" ");
  const meaning = meaningOf(data.causes, witness.cause);
  const note = witness.note !== said.note && reasonOf(witness, [witness]);
  const address = witness.link !== said.link && witness.link;
  return [
    h("p.cause", h("b", witness.cause, meaning && ": "), meaning),
    h("pre.message", {tabindex: 0}, witness.message),
    (note || address) && h("p.remark", h("b", "Note:"), note, " ", address && h("code", address)),
    exhibit && meter(witness, exhibit),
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
