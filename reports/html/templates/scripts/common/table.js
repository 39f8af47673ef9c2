// A table that sorts, and grows a page at a time.

const FIRST_ROWS = 10;
const MORE_ROWS = 100;
const COLLATOR = new Intl.Collator("en", {numeric: true});

/** The rows by the column that state[key] names, which a leading "-" reverses. Those without a value come last. */
function sorted(rows, columns, key) {
  const by = columns.find((column) => column.name === state[key].replace(/^-/, ""))?.by;
  if (!by) return rows;
  const sign = state[key].startsWith("-") ? -1 : 1;
  const compare = (a, b) => (typeof a === "number" ? a - b : COLLATOR.compare(a, b));
  return rows
    .map((row) => [by(row), row])
    .sort(([a], [b]) => (a === null) - (b === null) || (a !== b && sign * compare(a, b)))
    .map(([, row]) => row);
}

/** Fills `body`. A column is {name, title, cell(row)}. It has by(row) if it sorts, and `falls` if the largest go first. */
function drawTable(body, rows, columns, key, atOnce = 0) {
  function header({name, title, by, falls}) {
    const way = state[key] === name ? "ascending" : state[key] === `-${name}` ? "descending" : null;
    function click() {
      const turns = falls ? [`-${name}`, name, ""] : [name, `-${name}`, ""];
      update({[key]: turns[way ? turns.indexOf(state[key]) + 1 : 0]});
      $(`th.${name} button`, body).focus();
    }
    return h(`th.${name}`, {scope: "col", "aria-sort": way}, by ? h("button", {type: "button", click}, title) : title);
  }
  const tbody = h("tbody");
  const more = h("button.more", {type: "button", click: () => $("a", grow(MORE_ROWS)[0])?.focus()});
  function grow(count) {
    const next = rows.slice(tbody.rows.length, tbody.rows.length + count);
    const added = next.map((row) =>
      h(
        "tr",
        columns.map((column) => h(`td.${column.name}`, column.cell(row))),
      ),
    );
    tbody.append(...added);
    const left = rows.length - tbody.rows.length;
    more.hidden = !left;
    more.textContent =
      left > MORE_ROWS ? `Show ${MORE_ROWS} of the other ${WHOLE.format(left)}` : `Show the other ${left}`;
    return added;
  }
  grow(rows.length <= 2 * FIRST_ROWS ? rows.length : Math.max(FIRST_ROWS, atOnce));
  fill(body, h("div.panel", h("table.rows", h("thead", h("tr", columns.map(header))), tbody), more));
}
