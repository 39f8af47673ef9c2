// Figures, which plotly.js draws after the rest of the page, one at a time.
// The page defines PAINTED: the names of its series, in the order of their colours.

const COLOURS = 8;
const DASHES = ["", "7px,3px", "3px,3px", "10px,3px,2px,3px", "5px,6px", "14px,4px"];
const LETTER = 6.4; // pixels
const DARK = matchMedia("(prefers-color-scheme: dark)");

const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const colourName = (name) => `series-${PAINTED.indexOf(name) % COLOURS}`;

/** Plotly reads tags and entities in every string, so all that comes from a run goes through this. */
const plainLines = (...lines) =>
  lines.map((line) => line.replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`)).join("<br>");

/** Lines often coincide, so the first is the widest, and each has its own dashes. */
function pen(name, index, count) {
  return {colour: colourName(name), dash: DASHES[index % DASHES.length], width: count > 1 && !index ? 2.5 : 1.6};
}

const lineOf = ({colour, dash, width}) => ({color: themed(colour), dash: dash || "solid", width});

function lineLegend(series) {
  function swatch({colour, dash, width}) {
    const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
    path.setAttribute("d", "M0 5h28");
    Object.assign(path.style, {stroke: `var(--${colour})`, strokeDasharray: dash, strokeWidth: width});
    svg.append(path);
    return svg;
  }
  const entries = series.map((one) => h("li", swatch(one.pen), one.label));
  return h("ul.legend.lines", entries);
}

/** `ticks` are pairs of a value and the lines of its label. */
function axis(range, ticks, more) {
  return {
    type: "linear",
    range,
    tickvals: ticks.map(([value]) => value),
    ticktext: ticks.map(([, ...lines]) => plainLines(...lines)),
    tickangle: 0,
    ticklabelstandoff: 4,
    ticklabeloverflow: "allow",
    fixedrange: true,
    zeroline: false,
    gridcolor: themed("line"),
    ...more,
  };
}

const ticked = () => ({showgrid: false, ticks: "outside", ticklen: 3, tickcolor: themed("muted")});

/** Cut in the middle, since names differ at either end. */
function elided(text, most) {
  const [letters, half] = [[...text], Math.floor((most - 1) / 2)];
  return letters.length <= most ? text : [...letters.slice(0, half), "…", ...letters.slice(-half)].join("");
}

/** A trace that shows nothing but a tooltip, of the given lines, at each point. */
function tips(x, y, told) {
  const hovertext = told.map((lines) => plainLines(...lines));
  return {x, y, hovertext, hoverinfo: "text", mode: "markers", marker: {opacity: 0}};
}

/** `chart(width)` gives {traces, layout, click(point)}, once the figure is in the page and so has a width. */
const figure = (caption, label, chart) =>
  h("figure", h("figcaption", caption), Object.assign(h("div.chart", {role: "img", "aria-label": label}), {chart}));

let plotted; // a promise of the last chart that was asked for

const REST = 2500; // milliseconds without input
const wanted = Promise.withResolvers();
const watcher = new IntersectionObserver((seen) => seen.some((one) => one.isIntersecting) && wanted.resolve());

/** Loading holds up the page for a moment, so it waits until a chart is in view, or the reader is at rest. */
async function loadPlotly() {
  let timer = setTimeout(wanted.resolve, REST);
  function postpone() {
    clearTimeout(timer);
    timer = setTimeout(wanted.resolve, REST);
  }
  for (const type of ["keydown", "pointermove", "scroll"]) addEventListener(type, postpone, true);
  await wanted.promise;
  document.head.append(h("script", await inflate($("#plotly").textContent).text()));
}

/** Each chart takes its room at once, so that nothing moves when it is drawn. */
function fitCharts() {
  const holders = [...document.querySelectorAll(".chart")].map((holder) => [holder, holder.clientWidth]);
  for (const [holder, width] of holders) {
    const look = `${width} ${DARK.matches}`;
    if (!width || look === holder.look) continue;
    const {traces, layout, click} = holder.chart(width);
    holder.look = look;
    if (!window.Plotly) watcher.observe(holder);
    holder.style.height = `${layout.height}px`;
    plotted = (plotted ?? loadPlotly()).then(async () => {
      await new Promise((resume) => setTimeout(resume)); // lets a click or a key in between two charts
      if (holder.isConnected && holder.look === look) plot(holder, traces, {...layout, width}, click);
    });
  }
}

function plot(holder, traces, layout, click) {
  const font = {family: getComputedStyle(holder).fontFamily, size: 11, color: themed("text")};
  Plotly.react(
    holder,
    traces.map((trace) => ({type: "scatter", hoverinfo: "skip", cliponaxis: false, ...trace})),
    {
      font,
      hoverlabel: {font, align: "left", bgcolor: themed("panel"), bordercolor: themed("muted")},
      paper_bgcolor: themed("panel"),
      plot_bgcolor: themed("panel"),
      showlegend: false,
      dragmode: false,
      ...layout,
    },
    {displayModeBar: false, doubleClick: false, typesetMath: false},
  );
  holder.removeAllListeners("plotly_click");
  if (click) holder.on("plotly_click", ({points}) => click(points[0]));
}
