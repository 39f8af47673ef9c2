"use strict";
const form = document.getElementById("filter");
if (form) {
  const { text, severity, target, clear, status } = form.elements;
  const rows = [...document.querySelectorAll("tr[data-cell]")].map((row) => {
    // Case ids are left out: almost any short word occurs in one.
    const parts = row.querySelectorAll("td:not(:last-child), summary, h3, p, pre:not(.command), small");
    return { row, words: [...parts].map((part) => part.textContent).join(" ").toLowerCase() };
  });
  let cell = "";

  const apply = () => {
    const terms = text.value.toLowerCase().split(/\s+/);
    let shown = 0;
    for (const { row, words } of rows) {
      const matches =
        (!cell || row.dataset.cell === cell) &&
        (!severity.value || row.dataset.severity === severity.value) &&
        (!target.value || row.dataset.target === target.value) &&
        terms.every((term) => words.includes(term));
      row.hidden = !matches;
      shown += matches;
    }
    for (const panel of document.querySelectorAll("#findings .panel")) {
      panel.hidden = !panel.querySelector("tbody tr:not([hidden])");
      panel.previousElementSibling.hidden = !panel.hidden;
    }
    status.value = `${shown} of ${rows.length}${cell ? `: ${cell}` : ""}`;
  };

  // A grid cell links to its first finding, which works without a script. With one, all of its findings open.
  const followLink = () => {
    const linked = document.getElementById(location.hash.slice(1));
    cell = linked?.dataset.cell ?? "";
    if (linked) form.reset();
    apply();
    for (const { row } of rows) if (cell && !row.hidden) row.querySelector("details").open = true;
    (cell ? document.getElementById("findings") : linked)?.scrollIntoView();
  };

  const leaveCell = () => {
    cell = "";
    history.replaceState(null, "", location.href.split("#")[0]); // so that the same cell can be chosen again
    apply();
  };

  form.addEventListener("input", leaveCell);
  form.addEventListener("submit", (event) => event.preventDefault());
  clear.addEventListener("click", () => {
    form.reset();
    leaveCell();
  });
  addEventListener("hashchange", followLink);
  form.hidden = false;
  followLink();
}
