// The filters and the keys, which turn events into changes of the state.

const form = $("#filters");
const drawn = new Map();

/** Runs `action` only if these keys have changed, so that the rest keeps its focus and its place. */
function when(name, keys, action) {
  const now = JSON.stringify(pick(keys, state));
  if (drawn.get(name) === now) return;
  drawn.set(name, now);
  action();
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
  $("[type=reset]", form).hidden = !FILTERS.some((name) => state[name]);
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
  update({...UNFILTERED, ...changes, at: section?.id ?? ""}, options);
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
  if (!anchor || target.closest("a, button") || !getSelection().isCollapsed) return;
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
  $("main").addEventListener("click", openRow);
  const drawer = $("#drawer");
  drawer.addEventListener("close", () => !drawer.open && wantsDrawer() && update(NO_DRAWER));
  drawer.addEventListener("pointerdown", (event) => event.target === drawer && update(NO_DRAWER));
  document.addEventListener("click", follow);
  document.addEventListener("keydown", onKey);
  addEventListener("hashchange", onHashChange);
  addEventListener("resize", fitCharts);
  DARK.addEventListener("change", fitCharts);
  new ResizeObserver(measureBar).observe($("#bar"));
}

function measureBar() {
  document.documentElement.style.setProperty("--bar", `${$("#bar").offsetHeight}px`);
}

/** `choices` has the values of each filter that is a list. */
function start(choices) {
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
