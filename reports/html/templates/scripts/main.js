// Draws the page from its state, and turns events into changes of that.

const form = $("#filters");
const drawn = new Map();
let view, tableRows;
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
    drawTrend(view);
  });
  when("grid", [...FILTERS, "open"], () => drawGrid(view));
  when("findings", [...FILTERS, "sort"], () => (tableRows = drawFindings(view)));
  when("conventions", [...FILTERS, "order"], () => drawConventions(view));
  when("accuracy", [...FILTERS, "plot"], () => (charted = drawAccuracy(view)));
  when("drawer", Object.keys(NO_DRAWER), () => drawDrawer(tableRows));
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

/** From below the bar, a shorter page would leave the reader somewhere else. So the section in view stays in view. */
function filter(changes, options) {
  const edge = $("#bar").getBoundingClientRect().bottom;
  const section = [...document.querySelectorAll("main section")].findLast(
    (one) => one.getBoundingClientRect().top <= edge + 40,
  );
  update({...changes, open: "", at: section?.id ?? "grid"}, options);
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
  $("#findings").addEventListener("click", ({target}) => {
    if (!target.closest("a") && getSelection().isCollapsed)
      target.closest("tbody tr")?.querySelector("a.opens").click();
  });
  const drawer = $("#drawer");
  drawer.addEventListener("close", () => !drawer.open && (state.finding || state.cell) && update(NO_DRAWER));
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
    stage: unique([...STAGES.keys(), ...data.findings.map((finding) => finding.stage)]),
    severity: ["major", "minor"],
  };
  for (const [name, values] of Object.entries(choices)) {
    form.elements[name].append(
      ...values.map((value) => new Option(name === "stage" ? stageName(value) : value, value)),
    );
  }
  $("main").hidden = false;
  measureBar();
  drawLegend();
  draw();
  listen();
  scrollToSection();
}

start();
