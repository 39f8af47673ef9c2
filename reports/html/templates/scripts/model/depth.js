// The charts against depth.

const POINT = 4; // pixels. Of the calls that share these, only the worst is drawn.
const SYMBOLS = ["circle", "diamond", "square", "triangle-up"];
const FLAGGED = {major: "red-solid", minor: "amber-solid", known: "violet-solid"};
const MARGIN = {l: 56, r: 12, t: 20, b: 24};
const DEEPEST = CALLS.reduce((most, call) => Math.max(most, call.depth), 1);

const CAPTIONS = {
  own_error: data.comparison
    ? "How far the port's layer is from the original's, on identical input."
    : "What each layer adds, on identical input.",
  accumulated_error: data.comparison
    ? "How far the port is from the original at each layer, when each runs on its own."
    : "How far the run is at each layer from the whole model in a wider dtype.",
  headroom: "The factor by which a layer's values may change before they meet a limit. Below 1, they exceed it.",
};

const powerTick = (power) => (power >= 0 && power < 4 ? WHOLE.format(10 ** power) : `1e${power}`);

/** Powers of ten. What a log scale cannot hold has a line of its own, below or above them. */
function logScale(values, isHeadroom) {
  const powers = values.filter((value) => value > 0 && value < Infinity).map(Math.log10);
  const [least, most] = [Math.min, Math.max].map((pick) =>
    powers.reduce((a, b) => pick(a, b), isHeadroom ? 0 : (powers[0] ?? 0)),
  );
  const top = Math.min(Math.floor(most) + 1, AMPLE);
  const bottom = Math.max(Math.min(Math.floor(least), top - 1), isHeadroom ? -AMPLE : top - 20);
  const step = Math.ceil((top - bottom) / 6);
  const gap = Math.max((top - bottom) / 7, 0.25);
  const isLow = (value) => value <= 0 || (isHeadroom && Number.isNaN(value));
  const isHigh = (value) => !isLow(value) && !(value < Infinity);
  const [low, high] = [isLow, isHigh].map((is) => unique(values.filter(is).map(errorText)).join(", "));
  const label = (power) =>
    (power === top && most > top ? "≥" : power === bottom && least < bottom ? "≤" : "") + powerTick(power);
  const ticks = upTo(top - bottom + 1)
    .map((index) => top - index)
    .filter((power) => (isHeadroom ? power : top - power) % step === 0)
    .map((power) => [power, label(power)]);
  if (low) ticks.push([bottom - gap, low]);
  if (high) ticks.push([top + gap, high]);
  return {
    at: (value) =>
      isLow(value) ? bottom - gap : isHigh(value) ? top + gap : Math.min(Math.max(Math.log10(value), bottom), top),
    axis: axis([bottom - gap * (low ? 1.4 : 0.4), top + gap * (high ? 1.4 : 0.4)], ticks),
  };
}

/** Stretches of calls in one module, such as a transformer's blocks. Their names say where in the model a point is. */
const BLOCKS = (() => {
  const sizes = groupBy(
    CALLS.flatMap((call) => call.within),
    (module) => module,
  );
  const blocks = [];
  for (const call of CALLS) {
    const module = call.within.find((one) => sizes.get(one).length <= CALLS.length / 3);
    if (module && blocks.at(-1)?.module === module) blocks.at(-1).to = call.depth;
    else blocks.push({module, from: call.depth, to: call.depth});
  }
  return blocks.filter((block) => block.module);
})();

/** The end of its name, which is more than a bare number if there is room. */
function blockLabel({name}, letters) {
  const parts = name.split(/(?<=[./])/);
  const ends = (/^\d+$/.test(parts.at(-1)) ? [3, 2, 1] : [2, 1]).map((count) => parts.slice(-count).join(""));
  return ends.find((end) => end.length <= letters);
}

function blockMarks(width) {
  const pixels = ({from, to}) => ((to - from + 1) * width) / (DEEPEST + 1);
  const wide = BLOCKS.filter((block) => block.to > block.from && pixels(block) >= 2 * LETTER);
  const band = {
    type: "rect",
    layer: "below",
    yref: "paper",
    y0: 0,
    y1: 1,
    fillcolor: themed("muted"),
    opacity: 0.08,
    line: {width: 0},
  };
  const above = {yref: "paper", y: 1, yanchor: "bottom", showarrow: false, font: {color: themed("muted")}};
  return {
    shapes: wide.filter((_, index) => index % 2 === 0).map(({from, to}) => ({...band, x0: from - 0.5, x1: to + 0.5})),
    annotations: wide.flatMap((block) => {
      const label = blockLabel(block.module, pixels(block) / LETTER - 1);
      return label ? [{...above, x: (block.from + block.to) / 2, text: plainLines(label)}] : [];
    }),
  };
}

function depthChart(rows, field, width) {
  const room = width - MARGIN.l - MARGIN.r;
  const scale = logScale(
    rows.map((row) => row[field]),
    field === "headroom",
  );
  const slot = (row) => Math.floor((row.call.depth * room) / POINT / DEEPEST);
  const thinned = (own) => [...groupBy(own, slot).values()].map((near) => worstRow(near, field));
  const told = (row) => [
    elided(nameOf(row.call), 48),
    `${elided(row.call.op, 30)}, ${elided(row.dtype, 16)}: ${row.state}`,
    `${MEASURES[field].title.toLowerCase()} ${MEASURES[field].text(row[field])}`,
    ...(field === "headroom" && row.limit ? [elided(row.limit, 48)] : []),
  ];
  const points = (own, marker) => ({
    ...tips(
      own.map((row) => row.call.depth),
      own.map((row) => scale.at(row[field])),
      own.map(told),
    ),
    customdata: own.map((row) => row.call.place),
    marker,
  });
  const byDtype = [...groupBy(rows, (row) => row.dtype)];
  const series = byDtype.map(([dtype, own]) => {
    const color = themed(colourName(dtype));
    const marker = {
      color,
      size: (room / DEEPEST > 8 ? 7 : 5) + (dtype === PAINTED[0]),
      symbol: SYMBOLS[PAINTED.indexOf(dtype) % SYMBOLS.length],
    };
    // Only what accumulates goes on from one layer to the next.
    const joined = field === "accumulated_error" && {mode: "lines+markers", line: {color, width: 1}};
    return {...points(thinned(own), marker), ...joined};
  });
  const rings = Object.entries(FLAGGED)
    .reverse()
    .map(([status, colour]) =>
      points(
        byDtype.flatMap(([, own]) => thinned(own.filter((row) => row.state === status))),
        {symbol: "circle-open", size: status === "major" ? 15 : 12, color: themed(colour), line: {width: 2}},
      ),
    );
  const {shapes, annotations} = blockMarks(room);
  const rule = {type: "line", layer: "below", line: {color: themed("red-solid"), width: 1, dash: "dash"}};
  if (field === "headroom") shapes.push({...rule, xref: "paper", x0: 0, x1: 1, y0: 0, y1: 0});
  if (FIRST_CALL) shapes.push({...rule, yref: "paper", y0: 0, y1: 1, x0: FIRST_CALL.depth, x1: FIRST_CALL.depth});
  const spare = Math.max(0.5, DEEPEST / 100);
  const steps = DEEPEST < 8 ? {tickmode: "linear", dtick: 1} : {tickmode: "auto", nticks: Math.ceil(room / 90)};
  return {
    traces: [...series, ...rings.filter((ring) => ring.x.length)],
    layout: {
      height: 200,
      margin: MARGIN,
      hovermode: "closest",
      xaxis: axis([-spare, DEEPEST + spare], [], {...ticked(), ...steps, tickformat: ",d"}),
      yaxis: scale.axis,
      shapes,
      annotations,
    },
    click: (point) => update({...NO_DRAWER, layer: CALLS[point.customdata].key}),
  };
}

function depthLegend(rows) {
  const entry = (mark, colour, label) => h("li", h("b", {style: `color: var(--${colour})`}, mark), ` ${label}`);
  const dtypes = data.dtypes.filter((dtype) => rows.some((row) => row.dtype === dtype));
  const statuses = Object.keys(FLAGGED).filter((status) => rows.some((row) => row.state === status));
  return h(
    "ul.legend.lines",
    dtypes.map((dtype) => entry("●◆■▲"[PAINTED.indexOf(dtype) % SYMBOLS.length], colourName(dtype), dtype)),
    statuses.map((status) => entry("◯", FLAGGED[status], `${status} finding`)),
    FIRST_CALL && entry("┆", "red-solid", "first difference"),
  );
}

/** Unless the reader has chosen, the stage is that of the worst finding. */
function drawDepth(view) {
  const pressing = FINDINGS[data.defects[0]?.findings[0]]?.stage;
  const stage = [state.plot, pressing].find((one) => view.stages.includes(one)) ?? view.stages[0];
  const tab = (one) => link({plot: one}, {"aria-current": one === stage && "true"}, stageName(one));
  const focused = $("#depth .tabs").contains(document.activeElement);
  fill($("#depth .tabs"), view.stages.map(tab));
  if (focused) $("#depth [aria-current]")?.focus();
  const rows = view.rows.filter((row) => row.stage === stage);
  const figures = Object.entries(MEASURES).flatMap(([field, {title}]) => {
    const own = rows.filter((row) => row[field] !== null);
    const caption = [h("b", title), " ", CAPTIONS[field]];
    if (field === "headroom" && own.length && own.every((row) => isAmple(row.headroom)))
      return [
        h("figure", h("figcaption", h("b", title), ` Every layer here is at least 1e${AMPLE} times from a limit.`)),
      ];
    return own.length ? [figure(caption, `${title} against depth`, (width) => depthChart(own, field, width))] : [];
  });
  const note =
    "Depth is a layer call's place in the order of execution, and the bands are modules. " +
    (stage === "gradient" ? "The gradient flows from right to left. " : "") +
    "An error is the norm of the difference over the norm of what is right. Click a point to open its layer. " +
    "Where calls are too close to tell apart, the worst is drawn.";
  const charts = h("div.panel.padded", depthLegend(rows), h("div.figures", figures), h("p.note", note));
  const none = view.narrowed ? "Nothing that was measured matches the filters." : "Nothing was measured.";
  fill($("#depth .body"), figures.length ? charts : h("p.empty", none));
  fitCharts();
}
