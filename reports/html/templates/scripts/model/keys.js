// The keys of this page's state.

const NARROWING = ["q", "dtype", "stage", "status"];
const FILTERS = [...NARROWING, "flat"]; // flat: the layer calls as one list, in place of the tree
const UNFILTERED = {open: ""}; // what a change of filter resets
const NO_DRAWER = {defect: "", layer: ""};
// rank, sort: of the defects and the tree. open: see tree.js. plot: the stage that is charted. at: the section to
// scroll to.
const VIEW = [...FILTERS, "rank", "sort", "open", "plot", "at"];
