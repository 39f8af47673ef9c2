// The keys of this page's state.

// worst: the severity of a defect's worst finding among those that match. Only the counts at the top set it.
const FILTERS = ["q", "target", "family", "dtype", "stage", "severity", "worst", "new", "differ"];
const UNFILTERED = {worst: "", open: ""}; // what a change of filter resets
// defect, finding, or cell with on and in: what the drawer shows.
const NO_DRAWER = {defect: "", finding: "", cell: "", on: "", in: ""};
// rank, sort, order: of the defects, the findings and the conventions. open: the grid's families. plot: the op that is
// charted. at: the section to scroll to.
const VIEW = [...FILTERS, "rank", "sort", "order", "open", "plot", "at"];
