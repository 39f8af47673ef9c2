// The three kinds of chart, drawn by Observable Plot. Colours are CSS variables, so they follow the theme.

const COLOURS = 8;
const DASHES = [null, "7 3", "3 3", "10 3 2 3", "5 6", "14 4"];
const COLUMN = 48; // pixels, of a number beside a chart
const LEAST = 0.1; // ulps. The axes are logarithmic, and less than this is as good as exact.

const colourOf = (target) => `var(--series-${TARGETS.indexOf(target) % COLOURS})`;
const powerOfTen = (value) =>
  Math.abs(value) < 1e4 && Math.abs(value) >= 0.01 ? String(value) : value.toExponential(0).replace("+", "");
const ulpsTick = (value) => (value === LEAST ? `≤${LEAST}` : powerOfTen(value));

/** A scale of ulps that reaches the largest finite value, with at most `count` ticks. */
function ulpsScale(values, count) {
  const top = Math.min(Math.ceil(Math.log10(Math.max(10, ...values.filter(Number.isFinite)))), 18);
  const step = Math.ceil(top / (count - 1));
  const powers = d3.range(0, top + 1, step).map((power) => 10 ** power);
  const ticks = step === 1 ? [LEAST, ...powers] : powers;
  return {type: "log", domain: [LEAST, 10 ** top], clamp: true, ticks, tickFormat: ulpsTick, tickSize: 0, grid: true};
}

/** Lines often coincide, so the first is the widest, and each has its own dashes. */
function pen(target, index, count) {
  return {
    stroke: colourOf(target),
    strokeDasharray: DASHES[index % DASHES.length],
    strokeWidth: count > 1 && !index ? 2.5 : 1.6,
  };
}

function lineLegend(series) {
  function swatch({stroke, strokeDasharray, strokeWidth}) {
    const svg = d3.create("svg").attr("width", 28).attr("height", 10).attr("aria-hidden", true);
    svg
      .append("path")
      .attr("d", "M0 5h28")
      .attr("stroke", stroke)
      .attr("stroke-dasharray", strokeDasharray)
      .attr("stroke-width", strokeWidth);
    return svg.node();
  }
  return h(
    "ul.legend.lines",
    series.map((one) => h("li", swatch(one.pen), one.label)),
  );
}

/** Where x lies among the bins, which are even in log |x| on either side of zero. */
function binOf(x) {
  const half = data.xs.length / 2;
  const out = (Math.log(Math.abs(x) / data.xs[half]) / Math.log(data.xs.at(-1) / data.xs[half])) * (half - 1);
  return x > 0 ? half + out : half - 1 - out;
}

/** Each series is {label, pen, errors}, with an error for each of data.xs. */
function curveChart(series, width, title) {
  const y = ulpsScale(
    series.flatMap((one) => one.errors),
    5,
  );
  const top = y.domain[1];
  const sizes = width < 520 ? [1, 100] : [0.01, 1, 10, 1000];
  const labels = new Map([
    [(data.xs.length - 1) / 2, "0"],
    ...sizes.flatMap((x) => [x, -x]).map((x) => [binOf(x), String(x).replace("-", "−")]),
  ]);
  const bins = d3.range(data.xs.length);
  const told = (bin) =>
    series.filter((one) => !Number.isNaN(one.errors[bin])).map((one) => `${one.label}: ${rough(one.errors[bin])}`);
  const marks = series.flatMap(({errors, pen}) => [
    Plot.line(bins, {
      x: (bin) => bin,
      y: (bin) => (Number.isFinite(errors[bin]) ? Math.max(errors[bin], LEAST) : NaN),
      ...pen,
    }),
    Plot.dot(
      bins.filter((bin) => errors[bin] === Infinity),
      {x: (bin) => bin, y: () => top, dy: -7, symbol: "times", r: 2.5, stroke: pen.stroke},
    ),
  ]);
  const pointer = (options) => Plot.pointerX({x: (bin) => bin, ...options});
  return Plot.plot({
    width,
    height: 176,
    marginLeft: 40,
    marginTop: 22,
    marginRight: 10,
    marginBottom: 24,
    insetBottom: 4,
    ariaLabel: title,
    x: {
      domain: [0, bins.length - 1],
      ticks: [...labels.keys()],
      tickFormat: (bin) => labels.get(bin),
      tickSize: 3,
      label: null,
    },
    y: {...y, label: null},
    marks: [
      ...marks,
      Plot.ruleX(bins, pointer({strokeOpacity: 0.3})),
      Plot.tip(
        bins,
        pointer({
          frameAnchor: "middle",
          lineWidth: 40,
          title: (bin) => [`ulps near x = ${data.xs[bin]}`, ...told(bin)].join("\n"),
        }),
      ),
    ],
  });
}

/** Each row is {label, target, cases} and its quantiles. The worst is only a number, or it would squeeze the rest. */
function spreadChart(rows, width, title) {
  const narrow = width < 480;
  const x = ulpsScale(
    rows.map((row) => Math.min(row.most, 10 * row.high, 1e6)),
    narrow ? 3 : 5,
  );
  const at = (name) => (row) => Math.min(Math.max(row[name], LEAST), x.domain[1]);
  const each = {y: "label", stroke: (row) => colourOf(row.target)};
  const told = (row) =>
    `${row.label}\nmedian ${rough(row.median)}, 9 in 10 within ${rough(row.most)}\nworst ${rough(row.worst)}, of ${counted(row.cases, "case")}`;
  const labelWidth = Math.min(0.4 * width, 14 + 6.4 * Math.max(...rows.map((row) => row.label.length)));
  const columns = narrow ? ["median", "cases"] : ["median", "worst", "cases"];
  function column(name, index) {
    const place = {textAnchor: "end", dx: 4 + COLUMN * (index + 1)};
    const text = (row) => (name === "cases" ? COMPACT.format(row.cases) : rough(row[name]));
    return [
      Plot.text([name], {...place, frameAnchor: "top-right", dy: -12, fill: "var(--muted)"}),
      Plot.text(rows, {
        ...place,
        frameAnchor: "right",
        y: "label",
        text,
        ...(index ? {fill: "var(--muted)"} : {fontWeight: 600}),
      }),
    ];
  }
  return Plot.plot({
    width,
    height: 42 + (narrow ? 28 : 22) * rows.length,
    marginLeft: labelWidth,
    marginRight: 6 + COLUMN * columns.length,
    marginTop: 18,
    marginBottom: 24,
    insetLeft: 8,
    ariaLabel: title,
    x: {...x, label: null},
    y: {type: "point", domain: rows.map((row) => row.label), label: null},
    color: {type: "identity"},
    marks: [
      Plot.axisY({
        tickSize: 0,
        tickFormat: (label) => (narrow ? label.replace(": ", "\n") : label),
        lineWidth: labelWidth / 12,
        textOverflow: "ellipsis-middle",
      }),
      Plot.ruleY(rows, {...each, x1: at("high"), x2: at("most"), strokeWidth: 1.5}),
      Plot.ruleY(rows, {...each, x1: at("low"), x2: at("high"), strokeWidth: 9, strokeOpacity: 0.45}),
      Plot.dot(rows, {y: "label", x: at("median"), r: 4.5, fill: each.stroke, stroke: "var(--panel)"}),
      columns.map(column),
      Plot.tip(rows, Plot.pointerY({y: "label", x: at("median"), lineWidth: 40, title: told})),
    ],
  });
}

/** Each series is {label, pen, points}. */
function trendChart(series, severity, width, nights) {
  const points = series.flatMap((one) => one.points);
  const most = Math.max(4, ...points.map((point) => point[severity]));
  const every = Math.ceil(nights.length / (width / 100));
  const told = (point) => [
    `${point.target}, ${nights[point.night]}`,
    `${point[severity]} ${severity} in ${counted(point.cases, "case")}`,
    ...point.changes,
  ];
  const inNight = (own) => nights.map((_, night) => own.find((point) => point.night === night) ?? {night});
  return Plot.plot({
    width,
    height: 200,
    marginLeft: 40,
    marginRight: 16,
    marginTop: 12,
    marginBottom: 24,
    ariaLabel: `${severity} findings in each run`,
    x: {
      type: "point",
      domain: d3.range(nights.length),
      padding: 0.3,
      ticks: d3.range(nights.length - 1, -1, -every),
      tickFormat: (night) => nights[night],
      tickSize: 3,
      label: null,
    },
    y: {domain: [0, most], nice: true, ticks: 4, tickFormat: "d", tickSize: 0, grid: true, label: null},
    marks: [
      ...series.flatMap((one) => [
        Plot.line(inNight(one.points), {x: "night", y: severity, ...one.pen}),
        Plot.dot(one.points, {x: "night", y: severity, fill: one.pen.stroke, r: 3}),
      ]),
      Plot.tip(points, Plot.pointer({x: "night", y: severity, title: (point) => told(point).join("\n")})),
    ],
  });
}

/** A figure whose chart `fitCharts` draws, once it is in the page and so has a width. */
const figure = (caption, chart) => h("figure", h("figcaption", caption), Object.assign(h("div.chart"), {chart}));

function fitCharts() {
  const holders = [...document.querySelectorAll(".chart")].map((holder) => [holder, holder.clientWidth]);
  for (const [holder, width] of holders.filter(([holder, width]) => width && width !== holder.drawnAt)) {
    holder.drawnAt = width;
    fill(holder, holder.chart(width));
  }
}
