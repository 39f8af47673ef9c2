// Draws the page from its state.

let view, entries, defectRows, listedCalls;

function panelOf({defect, layer}) {
  if (DEFECTS.has(defect)) return defectPanel(DEFECTS.get(defect));
  return CALL_OF.has(layer) ? layerPanel(CALL_OF.get(layer)) : missingPanel("a defect or a layer");
}

const besides = () =>
  state.defect
    ? around(
        defectRows,
        (row) => row.defect.id === state.defect,
        (row) => ({defect: row.defect.id}),
      )
    : around(
        listedCalls,
        (call) => call.key === state.layer,
        (call) => ({layer: call.key}),
      );

function draw() {
  when("filters", FILTERS, () => {
    view = select(pick(FILTERS, state));
    entries = treeOf(view);
    showFilters();
  });
  when("defects", [...NARROWING, "rank"], () => (defectRows = drawDefects(view)));
  when("depth", [...NARROWING, "plot"], () => drawDepth(view));
  when("tree", [...FILTERS, "sort", "open"], () => (listedCalls = drawTree(entries, view)));
  when("drawer", Object.keys(NO_DRAWER), () => drawDrawer(besides));
  when("links", VIEW, () => document.querySelectorAll("a[data-keep]").forEach(aim));
}

$("#layers .body").addEventListener("keydown", moveInTree);
start({
  dtype: data.dtypes,
  stage: data.stages,
  status: STATUSES.filter((status) => ROWS.some((row) => row.state === status)),
});
