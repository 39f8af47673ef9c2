// The three kinds of chart, each as plotly's traces and layout.

const COLUMN = 52; // pixels, of a number beside a chart
const LEAST = 0.1; // ulps. The axes are logarithmic, and less than this is as good as exact.

const ulpsTick = (power) => (power < 0 ? `≤${LEAST}` : power < 4 ? String(10 ** power) : `1e${power}`);

/** Powers of ten up to `top`, which reaches the largest finite value, with at most `count` ticks. */
function ulpsScale(values, count) {
  const top = Math.min(Math.ceil(Math.log10(Math.max(10, ...values.filter(Number.isFinite)))), 18);
  const step = Math.ceil(top / (count - 1));
  const powers = [...(step === 1 ? [-1] : []), ...upTo(top + 1).filter((power) => power % step === 0)];
  return {
    top,
    at: (ulps) => Math.min(Math.log10(Math.max(ulps, LEAST)), top),
    axis: axis(
      [-1 - 0.04 * (top + 1), top + 0.01 * (top + 1)],
      powers.map((power) => [power, ulpsTick(power)]),
    ),
  };
}

/** Where x lies among the bins, which are even in log |x| on either side of zero. */
function binOf(x) {
  const half = data.xs.length / 2;
  const out = (Math.log(Math.abs(x) / data.xs[half]) / Math.log(data.xs.at(-1) / data.xs[half])) * (half - 1);
  return x > 0 ? half + out : half - 1 - out;
}

/** Each series is {label, pen, errors}, with an error for each of data.xs. */
function curveChart(series, width) {
  const all = series.flatMap((one) => one.errors);
  const scale = ulpsScale(all, 5);
  const bins = upTo(data.xs.length);
  const sizes = width < 520 ? [1, 100] : [0.01, 1, 10, 1000];
  const ticks = sizes.flatMap((x) => [x, -x]).map((x) => [binOf(x), String(x).replace("-", "−")]);
  const told = (bin) => [
    `ulps near x = ${data.xs[bin]}`,
    ...series.filter((one) => !Number.isNaN(one.errors[bin])).map((one) => `${one.label}: ${rough(one.errors[bin])}`),
  ];
  const level = (x, share) => x.map(() => share * (scale.top + 1) - 1);
  function curve({errors, pen}) {
    const y = errors.map((error) => (Number.isFinite(error) ? scale.at(error) : null));
    const lost = bins.filter((bin) => errors[bin] === Infinity);
    const cross = {symbol: "x-thin", size: 4, line: {color: themed(pen.colour), width: 1.2}};
    return [
      {x: bins, y, mode: "lines", line: lineOf(pen)},
      lost.length > 0 && {x: lost, y: level(lost, 1.06), mode: "markers", marker: cross},
    ];
  }
  const rule = {showspikes: true, spikemode: "across", spikethickness: 1, spikedash: "solid"};
  const yaxis = {...scale.axis, range: [scale.axis.range[0], ...level([0], 1.1)]}; // with room for the crosses
  return {
    traces: present([series.map(curve), tips(bins, level(bins, 0.5), bins.map(told))]),
    layout: {
      height: 176,
      margin: {l: 40, r: 10, t: 8, b: 24},
      hovermode: "x",
      xaxis: axis([0, bins.length - 1], [[(bins.length - 1) / 2, "0"], ...ticks], {
        ...ticked(),
        ...rule,
        spikecolor: themed("muted"),
      }),
      yaxis,
    },
  };
}

/** Each row is {label, target, cases} and its quantiles. The worst is only a number, or it would squeeze the rest. */
function spreadChart(rows, width) {
  const narrow = width < 480;
  const reach = rows.map((row) => Math.min(row.most, 10 * row.high, 1e6));
  const scale = ulpsScale(reach, narrow ? 3 : 5);
  const lines = rows.map(({label}) => (narrow ? label.split(/: (.*)/s, 2) : [label]));
  const longest = Math.max(...lines.flat().map((line) => line.length));
  const letters = Math.min(longest, Math.floor((0.42 * width - 10) / LETTER));
  const labels = lines.map((own, y) => [y, ...own.map((line) => elided(line, letters))]);
  function box(row, y) {
    const color = themed(colourName(row.target));
    const span = (from, to, width) => ({x: [from, to].map(scale.at), y: [y, y], mode: "lines", line: {color, width}});
    const dot = (ulps, marker) => ({x: [scale.at(ulps)], y: [y], mode: "markers", marker: {color, ...marker}});
    return [
      span(row.high, row.most, 1.5),
      {...span(row.low, row.high, 9), opacity: 0.45},
      row.most > 10 ** scale.top && dot(row.most, {symbol: "triangle-right", size: 8}), // it goes on beyond the axis
      dot(row.median, {size: 9, line: {color: themed("panel"), width: 1}}),
    ];
  }
  const told = (row) => [
    row.label,
    `median ${rough(row.median)}, 9 in 10 within ${rough(row.most)}`,
    `worst ${rough(row.worst)}, of ${counted(row.cases, "case")}`,
  ];
  const columns = narrow ? ["median", "cases"] : ["median", "worst", "cases"];
  function column(name, index) {
    const muted = {color: themed("muted")};
    const place = {xref: "paper", x: 1, xanchor: "right", xshift: 4 + COLUMN * (index + 1), showarrow: false};
    const text = (row) => plainLines(name === "cases" ? COMPACT.format(row.cases) : rough(row[name]));
    return [
      {...place, yref: "paper", y: 1, yanchor: "bottom", text: name, font: muted},
      ...rows.map((row, y) => ({...place, y, text: text(row), font: index ? muted : {weight: 600}})),
    ];
  }
  const medians = rows.map((row) => scale.at(row.median));
  return {
    traces: present([rows.map(box), tips(medians, upTo(rows.length), rows.map(told))]),
    layout: {
      height: 42 + (narrow ? 34 : 22) * rows.length,
      margin: {l: 14 + LETTER * letters, r: 6 + COLUMN * columns.length, t: 18, b: 24},
      hovermode: "y",
      xaxis: scale.axis,
      yaxis: axis([rows.length - 0.5, -0.5], labels, {showgrid: false}),
      annotations: columns.flatMap(column),
    },
  };
}

/** Each series is {label, pen, points}. */
function trendChart(series, severity, width, nights) {
  const most = Math.max(4, ...series.flatMap((one) => one.points.map((point) => point[severity])));
  const every = Math.ceil(nights.length / (width / 100));
  const x = upTo(nights.length);
  const told = (point) => [
    `${point.target}, ${nights[point.night]}`,
    `${point[severity]} ${severity} in ${counted(point.cases, "case")}`,
    ...point.changes,
  ];
  function line({points, pen}) {
    const own = x.map((night) => points.find((point) => point.night === night));
    const y = own.map((point) => point?.[severity] ?? null);
    const lines = own.map((point) => (point ? told(point) : []));
    return {...tips(x, y, lines), mode: "lines+markers", line: lineOf(pen), marker: {size: 6}};
  }
  const ticks = x.filter((night) => (x.length - 1 - night) % every === 0).map((night) => [night, nights[night]]);
  return {
    traces: series.map(line),
    layout: {
      height: 200,
      margin: {l: 40, r: 40, t: 12, b: 24},
      hovermode: "closest",
      xaxis: axis([-0.3, x.length - 0.7], ticks, ticked()),
      yaxis: axis([-0.03 * most, 1.05 * most], [], {tickmode: "auto", nticks: 5, tickformat: "d"}),
    },
  };
}
