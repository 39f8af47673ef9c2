// An exhibit: every target's answer on a few elements, and the error against what was allowed.

const MOST_ULPS = 1000; // of an allowance whose unit was not stored

const isNumber = (text) => !/^-?(nan|inf)$|^any$/.test(text);

/**
 * How sizes at one element are told, from their ulps. A true value of 0 has no last place to count in, and one that is
 * smaller than its allowance has none that matters. Gives null if there is nothing to tell them in.
 */
function scaleAt({want, allowed, units}, place) {
  if (!isNumber(want[place])) return null;
  const [size, unit, bound] = [Math.abs(Number(want[place])), units[place], Number(allowed[place] ?? 0)];
  if (size > 0 && (unit ? bound * unit < size : bound <= MOST_ULPS)) return (ulps) => `${rough(ulps)} ulps`;
  return unit ? (ulps) => amount(Number(ulps) * unit) : null;
}

function amount(size) {
  if (!Number.isFinite(size)) return "∞";
  return size && size < 0.01 ? size.toExponential(1) : rough(size);
}

/** The error against what was allowed, at the element of the message. */
function meter(witness, exhibit) {
  const {focus, allowed, want, leeway, replies} = exhibit;
  const [own, told] = [replies[0], focus !== null && scaleAt(exhibit, focus)];
  // NaN is not so many times too far off. And a message may be about a total, which is no element.
  if (!told || !own.wrong.includes(focus) || !isNumber(own.values[focus])) return null;
  if (Math.abs(Number(witness.want) - Number(want[focus])) > 0.01 * Math.abs(Number(witness.want))) return null;
  const [error, bound] = [Number(own.ulps[focus]), Number(allowed[focus])];
  if (!(error > bound)) return null;
  const fact = (value, label) => h("div", h("b", value), h("small", label));
  return [
    h(
      "div.meter",
      fact(told(error), "of error"),
      fact(told(bound), "allowed for rounding"),
      Number.isFinite(error / bound) && fact(`${rough(error / bound)}×`, "the allowance"),
    ),
    leeway > 1 &&
      h("p.note", `The ± in the message is what a careful formula may lose. Up to ${leeway} times that is allowed.`),
  ];
}

function answers(exhibit) {
  const {indices, want, allowed, replies} = exhibit;
  const scales = want.map((_, place) => scaleAt(exhibit, place));
  const size = (place, ulps, before) => scales[place] && h("small", before, scales[place](ulps));
  const reference = want.map((value, i) => h("td", value, i < allowed.length && size(i, allowed[i], "± ")));
  function row(reply) {
    const cells = reply.values.map((value, i) => {
      const wrong = reply.wrong.includes(i);
      const content = [value, wrong && h("span.cross", {role: "img", "aria-label": "wrong"}, "✕")];
      const error = Number(reply.ulps[i]);
      // A subnormal may be flushed whole, whatever the allowance.
      const flushed = !wrong && Number(value) === 0 && Number(want[i]) && (!error || error > Number(allowed[i]));
      const told = flushed ? h("small", "flushed to 0") : isNumber(value) && size(i, error, "off by ");
      return h("td", {class: wrong ? "wrong" : null}, content, told);
    });
    const unseen = reply.wrong_in_all - reply.wrong.length;
    const note = [
      unseen > 0 && `${counted(unseen, "more element")} wrong`,
      isExcused(reply) && "it is no finding, as this api was judged by a wider bound",
      reply.note,
    ]
      .filter(Boolean)
      .join("; ");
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

/** As an api is that documents less precision than its dtype has. */
const isExcused = (reply) => reply.outcome !== "failed" && reply.wrong_in_all > 0;

/** Of the whole case, and so of its other results too. */
function outcomeOf(reply) {
  const outcome = isExcused(reply) ? "excused" : reply.outcome;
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
