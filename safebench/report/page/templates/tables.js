// Sorting and copying. In the address, `sort` is TABLE,COLUMN,ORDER.

const rankedRows = new Map();

function sortTables(view) {
  const [name, column, order] = (address().get("sort") ?? "").split(",");
  for (const table of view.querySelectorAll(".sortable")) {
    const [body] = table.tBodies;
    if (!rankedRows.has(table)) rankedRows.set(table, [...body.rows]);
    const headers = [...table.tHead.rows[0].cells];
    const sorted = table.dataset.name === name ? headers[Number(column)] : undefined;
    for (const header of headers) header.ariaSort = header === sorted ? order : null;
    const rows = [...rankedRows.get(table)];
    if (sorted) rows.sort(byColumn(sorted.cellIndex, order === "descending" ? -1 : 1));
    if (rows.some((row, place) => row !== body.rows[place])) body.append(...rows);
  }
}

function byColumn(index, sign) {
  const key = ({ cells: { [index]: cell } }) =>
    "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent.trim();
  return (first, second) => {
    const [a, b] = [key(first), key(second)];
    if (a === "" || b === "") return (a === "") - (b === ""); // Empty cells go last either way.
    return sign * (typeof a === "number" ? a - b : a.localeCompare(b, "en", { numeric: true }));
  };
}

async function copy(button) {
  const command = button.closest(".command").querySelector("pre");
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from a page that is served over plain HTTP.
    getSelection().selectAllChildren(command);
    button.textContent = "Selected: press Ctrl+C";
  }
  button.addEventListener("blur", () => (button.textContent = "Copy"), { once: true });
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
  if (target.matches(".sort")) {
    const header = target.closest("th");
    const order = header.ariaSort === "ascending" ? "descending" : "ascending";
    changeAddress({ sort: [target.closest("table").dataset.name, header.cellIndex, order] });
  }
});
