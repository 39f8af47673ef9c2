// Draws the page from its state.

let view, defectRows, tableRows;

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
  when("drawer", Object.keys(NO_DRAWER), () => drawDrawer(() => neighboursIn(defectRows, tableRows)));
  when("links", VIEW, () => document.querySelectorAll("a[data-keep]").forEach(aim));
}

$("#accuracy select")?.addEventListener("change", (event) => update({plot: event.target.value, at: "accuracy"}));
addEventListener("resize", fitGrid);
start({
  target: TARGETS,
  family: unique(data.ops.map((op) => op.family)),
  dtype: data.dtypes,
  stage: SEARCHED.stages,
  severity: ["major", "minor"],
});
