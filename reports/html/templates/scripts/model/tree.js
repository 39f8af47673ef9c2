// The tree of modules. state.open is "all", "none" or "usual", and then the numbers of the modules that differ from that.

const USUAL_ROWS = 40; // the tree starts with as many levels open as fit in these
const TREE_ROWS = 200; // before the reader asks for more
const DEEPEST_INDENT = 8; // levels

/** Every module by its name, with its parts in order of execution. A part is a module or a layer call. */
const ROOT = {name: "", parts: []};
const MODULES = new Map();
for (const call of CALLS) {
  let parent = ROOT;
  call.within = [];
  for (const joint of call.layer ? call.layer.matchAll(/(?<=.)[./]|$/gs) : []) {
    const name = call.layer.slice(0, joint.index);
    if (!MODULES.has(name)) {
      const end = name.slice(parent.name ? parent.name.length + 1 : 0);
      // A bare number says little, so it keeps the name of its list.
      const label = /^\d+$/.test(end) && parent.end ? `${parent.end}.${end}` : end;
      MODULES.set(name, {name, end, label, number: MODULES.size, parts: []});
      parent.parts.push(MODULES.get(name));
    }
    call.within.push((parent = MODULES.get(name)));
  }
  parent.parts.push(call);
}

/** A row of the table. `worst` has, for each measure, the row in which it is worst. */
function entryOf(rows, more) {
  const worst = Object.fromEntries(Object.keys(MEASURES).map((field) => [field, worstRow(rows, field)]));
  return {rows, worst, status: worstStatus(rows), place: rows[0].call.place, ...more};
}

/** Those of a module's parts that the filters leave. A module that is one call is shown as that call. */
function entriesOf(module, rowsOf, level = 0) {
  return module.parts.flatMap((part) => {
    const call = part.rows ? part : part.parts.length === 1 && part.parts[0].rows && part.parts[0];
    if (call) return rowsOf.has(call) ? [entryOf(rowsOf.get(call), {call, level, label: part.label})] : [];
    const inner = entriesOf(part, rowsOf, level + 1);
    const rows = inner.flatMap((entry) => entry.rows);
    return inner.length ? [entryOf(rows, {module: part, inner, level, label: part.label})] : [];
  });
}

/** The upper levels, and the way to the worst finding. */
function usuallyOpen(entries) {
  const open = new Set(CALL_OF.get(FINDINGS[data.defects[0]?.findings[0]]?.calls[0])?.within);
  for (let [level, count] = [entries, entries.length]; level.length;) {
    const modules = level.filter((entry) => entry.inner);
    level = modules.flatMap((entry) => entry.inner);
    if ((count += level.length) > USUAL_ROWS && modules.length > 1) break;
    modules.forEach((entry) => open.add(entry.module));
  }
  return open;
}

let keptRows = 0; // the module that is being folded must stay in the table, however far down it is

function toggleModule({number}) {
  const [base, ...others] = state.open.split(",");
  const next = others.includes(`${number}`) ? others.filter((other) => other !== `${number}`) : [...others, number];
  keptRows = $("#layers tbody").rows.length + USUAL_ROWS;
  update({open: [base || "usual", ...next].join(",")}, {replace: true});
  keptRows = 0;
  $(`#layers [data-module="${number}"]`)?.focus({preventScroll: true});
}

function nameCell({call, module, label, level, rows, open}) {
  const indent = {style: `--level: ${Math.min(level, DEEPEST_INDENT)}`};
  const kindOf = (one) => one?.rows[0].module;
  if (module) {
    const attributes = {
      type: "button",
      "aria-expanded": String(open),
      "data-module": module.number,
      title: module.name,
    };
    const calls = counted(unique(rows.map((row) => row.call)).length, "call");
    const told = present([kindOf(module.parts.find((part) => part.rows)), calls]).join(" · ");
    const button = h("button.fold", {...attributes, click: () => toggleModule(module)}, label);
    return h("div.branch", indent, button, h("span.note", told));
  }
  // A call without a label is a step of the module around it.
  const opens = link({layer: call.key}, {class: label ? "opens" : "opens step", title: call.layer}, label || call.op);
  const first = call === FIRST_CALL && h("span.tag.fresh", "first difference");
  return h("div.branch.leaf", indent, opens, label && h("span.note", call.op), first);
}

function statusCell({status, rows, module}) {
  const calls = (own) => unique(own.map((row) => row.call)).length;
  const [some, all] = module ? [calls(rows.filter((row) => row.state === status)), calls(rows)] : [];
  return [badge(status), some < all && h("span.note", ` ${WHOLE.format(some)} of ${WHOLE.format(all)}`)];
}

function measureColumn([field, {title, text}]) {
  const isHeadroom = field === "headroom";
  function cell({worst: {[field]: row}}) {
    if (!row) return null;
    if (isHeadroom && isAmple(row[field])) return h("span.measure.note", {"data-label": title}, `≥ 1e${AMPLE}×`);
    const alarm = isHeadroom ? isExceeded(row[field]) : !Number.isFinite(row[field]);
    const attributes = {"data-label": title, title: present([nameOf(row.call), isHeadroom && row.limit]).join(": ")};
    const several = data.dtypes.length * data.stages.length > 1;
    return h(
      "span.measure",
      attributes,
      h(alarm ? "b.alarm" : "span", text(row[field])),
      several && h("small", placeText(row)),
    );
  }
  const by = ({worst: {[field]: row}}) => row && (isHeadroom ? headroomRank : errorRank)(row[field]);
  return {name: field, title, by, falls: !isHeadroom, cell};
}

const TREE_COLUMNS = present([
  {name: "name", title: "Layer", by: (entry) => entry.label || entry.call.op, cell: nameCell},
  data.comparison && {
    name: "partner",
    title: "In the port",
    cell: ({call, rows}) => call && breakable(partnersOf(rows).join(", ")),
  },
  {name: "status", title: "Status", by: (entry) => STATUSES.indexOf(entry.status), cell: statusCell},
  Object.entries(MEASURES).map(measureColumn),
]);

/** The top of the tree, or the whole list. */
function treeOf({rows}) {
  const rowsOf = groupBy(rows, (row) => row.call);
  if (!state.flat) return entriesOf(ROOT, rowsOf);
  return [...rowsOf].map(([call, own]) => entryOf(own, {call, level: 0, label: nameOf(call)}));
}

/** Returns the calls that match, folded ones too, in the order of the table. */
function drawTree(entries, view) {
  const [base, ...others] = state.open.split(",");
  const [toggled, usual] = [new Set(others.map(Number)), usuallyOpen(entries)];
  const searched = Boolean(state.q || state.status); // what was looked for must not be hidden
  const opensBy = (module) => (base === "all" || base === "none" ? base === "all" : searched || usual.has(module));
  const [shown, calls] = [[], []];
  function walk(level, visible) {
    for (const entry of sorted(level, TREE_COLUMNS, "sort")) {
      if (visible) shown.push(entry);
      if (entry.call) calls.push(entry.call);
      else walk(entry.inner, (entry.open = opensBy(entry.module) !== toggled.has(entry.module.number)) && visible);
    }
  }
  walk(entries, true);
  const allOpen = shown.every((entry) => entry.call || entry.open);
  Object.assign($("#unfold"), {
    hidden: shown.every((entry) => entry.call),
    textContent: allOpen ? "Collapse all" : "Expand all",
    onclick: () => update({open: allOpen ? "none" : "all"}),
  });
  $("nav [data-kind=layers]").textContent = WHOLE.format(calls.length);
  const body = $("#layers .body");
  if (shown.length) drawTable(body, shown, TREE_COLUMNS, "sort", Math.max(TREE_ROWS, keptRows));
  else fill(body, h("p.empty", view.narrowed ? "No layer matches the filters." : "The model has no layers."));
  return calls;
}

/** Up and down go from row to row, and left and right fold and unfold. */
function moveInTree(event) {
  const row = event.target.closest("tbody tr");
  if (!row || event.altKey || event.metaKey) return;
  const rows = row.parentNode.rows;
  const to = {ArrowUp: row.previousSibling, ArrowDown: row.nextSibling, Home: rows[0], End: rows[rows.length - 1]};
  const folds = {ArrowLeft: "true", ArrowRight: "false"}[event.key];
  if (to[event.key]) $(".fold, .opens", to[event.key]).focus();
  else if (folds && event.target.ariaExpanded === folds) event.target.click();
  else return;
  event.preventDefault();
}
