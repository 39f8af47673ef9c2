// Draws the page from its state, and turns events into changes of that.

const form = $("#filters");
const drawn = new Map();
let view, defectRows, tableRows;
let charted; // a promise, since the charts come a moment later and move what is below them

/** Runs `action` only if these keys have changed, so that the rest keeps its focus and its place. */
function when(name, keys, action) {
  const now = JSON.stringify(pick(keys, state));
  if (drawn.get(name) === now) return;
  drawn.set(name, now);
  action();
}

function draw() {
  when("filters", FILTERS, () => {
    view = select(pick(FILTERS, state));
    showFilters();
    drawLegend(view);
    drawTrend(view);
  });
  when("defects", [...FILTERS, "rank"], () => (defectRows = drawDefects(view)));
  when("grid", [...FILTERS, "open"], () => drawGrid(view));
  when("findings", [...FILTERS, "sort"], () => (tableRows = drawFindings(view)));
  when("conventions", [...FILTERS, "order"], () => drawConventions(view));
  when("accuracy", [...FILTERS, "plot"], () => (charted = drawAccuracy(view)));
  when("drawer", Object.keys(NO_DRAWER), () => drawDrawer(defectRows, tableRows));
  when("links", VIEW, () => document.querySelectorAll("a[data-keep]").forEach(aim));
}

function showFilters() {
  for (const name of FILTERS) {
    const [field, value] = [form.elements[name], state[name]];
    // A link from another night's report may name what this one lacks. It must show, since it filters.
    if (field.options && ![...field.options].some((option) => option.value === value))
      field.add(new Option(value, value));
    if (field.type === "checkbox") field.checked = Boolean(value);
    else if (field.value !== value) field.value = value;
    field.classList.toggle("set", Boolean(value));
  }
  $("[type=reset]", form).hidden = !view.narrowed;
}

/**
 * Under a bar that sticks, a shorter page would leave the reader somewhere else, so the section in view stays in view.
 * A bar that does not stick must stay where it is.
 */
function filter(changes, options) {
  const bar = $("#bar").getBoundingClientRect();
  const stuck = getComputedStyle($("#bar")).position === "sticky" && bar.top <= 0;
  const sections = stuck ? [...document.querySelectorAll("main section")] : [];
  const section = sections.findLast((one) => one.getBoundingClientRect().top <= bar.bottom + 40);
  update({worst: "", ...changes, open: "", at: section?.id ?? ""}, options);
  charted.then(() => section?.scrollIntoView());
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input[type=search], select")) return;
  if ($("#drawer").open) {
    if (event.key === "j" || event.key === "k") step(Number(event.key === "j"));
  } else if (event.key === "/") {
    event.preventDefault();
    form.elements.q.focus();
  }
}

/** A whole row acts as its link. */
function openRow({target, ctrlKey, metaKey, shiftKey}) {
  const anchor = target.closest("tbody tr")?.querySelector("a.opens");
  if (!anchor || target.closest("a") || !getSelection().isCollapsed) return;
  if (ctrlKey || metaKey || shiftKey) open(anchor.href);
  else anchor.click();
}

function listen() {
  form.addEventListener("input", ({target: field}) => {
    const value = field.type === "checkbox" ? (field.checked ? "1" : "") : field.value;
    filter({[field.name]: value}, {replace: field.name === "q" && Boolean(state.q)});
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", (event) => {
    event.preventDefault();
    filter(pick(FILTERS, {}));
    form.elements.q.focus({preventScroll: true});
  });
  $("#accuracy select")?.addEventListener("change", (event) => update({plot: event.target.value, at: "accuracy"}));
  for (const rows of [$("#defects"), $("#findings")]) rows.addEventListener("click", openRow);
  const drawer = $("#drawer");
  drawer.addEventListener("close", () => !drawer.open && wantsDrawer() && update(NO_DRAWER));
  drawer.addEventListener("pointerdown", (event) => event.target === drawer && update(NO_DRAWER));
  document.addEventListener("click", follow);
  document.addEventListener("keydown", onKey);
  addEventListener("hashchange", onHashChange);
  addEventListener("resize", fitGrid);
  addEventListener("resize", fitCharts);
  DARK.addEventListener("change", fitCharts);
  new ResizeObserver(measureBar).observe($("#bar"));
}

function measureBar() {
  document.documentElement.style.setProperty("--bar", `${$("#bar").offsetHeight}px`);
}

function start() {
  const choices = {
    target: TARGETS,
    family: unique(data.ops.map((op) => op.family)),
    dtype: data.dtypes,
    stage: SEARCHED.stages,
    severity: ["major", "minor"],
  };
  for (const [name, values] of Object.entries(choices)) {
    form.elements[name].append(
      ...values.map((value) => new Option(name === "stage" ? stageName(value) : value, value)),
    );
  }
  $("main").classList.remove("waiting");
  draw();
  measureBar();
  listen();
  scrollToSection();
}

start();
