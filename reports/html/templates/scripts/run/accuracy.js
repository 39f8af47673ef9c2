// The sections with charts: how accurate each target is on one op, and the trend.

const RESULTS = [
  ["forward", "value"],
  ["gradient", "gradient"],
];
const FEW_CASES = 6; // fewer say nothing of a median
const ROUNDED = 0.5; // ulps. Correct rounding, which nothing beats.
const ALIKE = 2; // medians within this factor are level

const CURVE_NOTE =
  "The worst error near each x, in units of the true value's last place (ulps), with the default options. " +
  "Correct rounding gives 0.5, and × marks NaN or inf. A peak where the true value crosses zero is no fault.";
const SPREAD_NOTE =
  "Each ordinary case's worst error, in units of the last place (ulps) of its largest result. Dot: the median. " +
  "Bar: the middle half. Line: 9 in 10, with an arrow if it goes on. " +
  "An ill-conditioned case makes every worst large. " +
  "A target that compiles gets other cases than the rest, so a small gap means little.";

/** The charts of one op, or nothing if it has no measurements for these targets and dtypes. */
function accuracyOf(tallies, targets, dtypes) {
  const chosen = tallies.filter((tally) => targets.includes(tally.target) && dtypes.includes(tally.dtype));
  const having = (what) => chosen.filter((tally) => Object.keys(tally[what]).length);
  const curved = having("curves").length > 0;
  const measured = having(curved ? "curves" : "spread");
  if (!measured.length) return null;
  const apis = groupBy(measured, (tally) => tally.target);
  const label = ({target, api}) =>
    [
      target,
      ...ending(
        api,
        apis.get(target).map((other) => other.api),
      ),
    ].join(": ");
  const lines = [
    ...groupBy(
      inOrder(targets, [...apis.keys()]).flatMap((target) => apis.get(target)),
      label,
    ),
  ];
  const series = lines.map(([name, own], index) => ({label: name, own, pen: pen(own[0].target, index, lines.length)}));
  const figures = inOrder(
    dtypes,
    measured.map((tally) => tally.dtype),
  ).flatMap((dtype) =>
    RESULTS.map(([stage, result]) => {
      const here = series.flatMap((one) =>
        one.own.filter((tally) => tally.dtype === dtype).map((tally) => ({...one, tally})),
      );
      return (curved ? curveFigure : spreadFigure)(here, stage, `${dtype} ${result}`);
    }),
  );
  return [
    curved && lineLegend(series),
    h("div.figures", {class: curved ? null : "spreads"}, figures),
    h("p.note", curved ? CURVE_NOTE : SPREAD_NOTE),
  ];
}

/** The shortest end of a dotted name that tells it from the others, in a list that is empty if there are none. */
function ending(api, all) {
  const others = all.filter((other) => other !== api);
  const ends = api.split(".").map((_, index, parts) => parts.slice(index).join("."));
  return others.length ? [ends.findLast((end) => !others.some((other) => `.${other}`.endsWith(`.${end}`))) ?? api] : [];
}

const unmeasured = (title) => h("figure", h("figcaption", h("b", title)), h("p.note", "Not measured."));

function curveFigure(series, stage, title) {
  const errors = (text) => text.split(" ").map((word) => (word === "inf" ? Infinity : Number(word)));
  const own = series
    .filter(({tally}) => tally.curves[stage])
    .map((one) => ({...one, errors: errors(one.tally.curves[stage])}));
  if (!own.length) return unmeasured(title);
  const caption = [h("b", title), " error in ulps against x"];
  return figure(caption, `${title}: error against x`, (width) => curveChart(own, width));
}

function spreadFigure(series, stage, title) {
  const numbers = (spread) => Object.fromEntries(Object.entries(spread).map(([name, value]) => [name, Number(value)]));
  const rows = series
    .filter(({tally}) => tally.spread[stage])
    .map(({label, tally}) => ({label, target: tally.target, ...numbers(tally.spread[stage])}))
    .sort((a, b) => a.median - b.median || a.most - b.most || a.worst - b.worst);
  if (!rows.length) return unmeasured(title);
  return figure([h("b", title), " ", winner(rows)], `${title}: spread of errors`, (width) => spreadChart(rows, width));
}

/**
 * The rows come by their medians. Some beat the rest only if all their ranges end below all the others'. A range takes
 * in the bar that is drawn, and the 95% range of the median.
 */
function winner(rows) {
  if (rows.length < 2) return "error in ulps";
  const last = rows.at(-1).median;
  if (last <= ROUNDED) return "level: all are correctly rounded at the median";
  const top = (own) => Math.max(ROUNDED, ...own.flatMap((row) => [row.high, row.ceiling]));
  const bottom = (own) => Math.min(...own.flatMap((row) => [row.low, row.floor]));
  const split = rows.findIndex((_, at) => at > 0 && top(rows.slice(0, at)) < bottom(rows.slice(at)));
  const best = rows.slice(0, split);
  if (split < 0 || rows.some((row) => row.cases < FEW_CASES)) {
    if (last <= ALIKE * Math.max(ROUNDED, rows[0].median)) return `level: the medians are within a factor of ${ALIKE}`;
    return split < 0 ? "no ranking: the ranges overlap" : "too few cases to rank";
  }
  // A target's function is named only if another of its functions does worse.
  const partly = new Set(rows.filter((row) => !best.includes(row)).map((row) => row.target));
  const names = unique(best.map((row) => (partly.has(row.target) ? row.label : row.target)));
  if (names.length <= 2) return `most accurate: ${names.join(" and ")}`;
  return `the first ${best.length} are more accurate than the rest`;
}

async function drawAccuracy(view) {
  const [choice, body] = [$("#accuracy select"), $("#accuracy .body")];
  if (!choice) return;
  const ran = (op) =>
    view.targets.some((target) => view.dtypes.some((dtype) => DECIDED.has(cellOf(op, target, dtype).name)));
  const ops = view.ops.filter(ran);
  const pressing = view.witnesses.map(({finding}) => finding).find((finding) => finding.kind === "stability")?.op;
  const op =
    [state.plot, state.q.trim(), pressing].map((name) => ops.find((one) => one.name === name)).find(Boolean) ?? ops[0];
  const options = (own) => own.map(({name}) => h("option", {value: name}, name));
  fill(
    choice,
    [...groupBy(ops, (one) => one.family)].map(([family, own]) => h("optgroup", {label: family}, options(own))),
  );
  choice.hidden = !op;
  if (!op) return fill(body, h("p.empty", "No op that ran matches the filters."));
  choice.value = op.name;
  const {tallies} = await numbersOf(op);
  if (choice.value !== op.name) return; // another was chosen meanwhile
  const charts = accuracyOf(tallies, view.targets, view.dtypes);
  fill(body, charts ? h("div.panel.padded", charts) : h("p.empty", `No case of ${op.name} was measured.`));
  fitCharts();
}

/** Dates, with times if two runs share a day. */
function nightNames() {
  const days = data.nights.map((night) => night.started.slice(0, 10));
  const daily = unique(days).length === days.length;
  return data.nights.map(({started}, index) => (daily ? days[index] : started.slice(5, 16).replace("T", " ")));
}

function drawTrend({is}) {
  const body = $("#trend .body");
  if (!body) return;
  const nights = nightNames();
  const byTarget = [
    ...groupBy(
      data.trend.filter((point) => is("target", point.target)),
      (point) => point.target,
    ),
  ];
  const series = byTarget.map(([label, points], index) => ({label, points, pen: pen(label, index, byTarget.length)}));
  const chart = (severity) =>
    figure(h("b", `${severity} defects`), `${severity} defects in each run`, (width) =>
      trendChart(series, severity, width, nights),
    );
  const events = data.nights.flatMap(({partial}, night) => {
    const changes = series.flatMap((one) =>
      one.points.filter((point) => point.night === night).flatMap((point) => point.changes),
    );
    const told = [...unique(changes), ...(partial ? ["the run was not whole"] : [])];
    return told.length ? [h("li", h("b", nights[night]), " ", told.join("; "))] : [];
  });
  fill(
    body,
    h("div.panel.padded", lineLegend(series), h("div.figures", chart("major"), chart("minor")), h("ul.events", events)),
  );
  fitCharts();
}
