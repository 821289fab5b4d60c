"use strict";

// Each row has a tbody of its own, so that its details move with it.
function sortBy(header) {
  const table = header.closest("table");
  const ascending = header.getAttribute("aria-sort") !== "ascending";
  const key = (body) => {
    const cell = body.rows[0].cells[header.cellIndex];
    return "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent.trim();
  };
  const sorted = [...table.tBodies].sort((first, second) => {
    const [a, b] = [key(first), key(second)];
    if (a === "" || b === "") return (a === "") - (b === ""); // Empty cells go last either way.
    const order = typeof a === "number" ? a - b : a.localeCompare(b, "en", { numeric: true });
    return ascending ? order : -order;
  });
  table.append(...sorted);
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
}

function toggle(body) {
  const details = body.querySelector(".details");
  details.hidden = !details.hidden;
  body.querySelector(".open").setAttribute("aria-expanded", !details.hidden);
}

for (const header of document.querySelectorAll(".sortable > thead th")) {
  header.addEventListener("click", () => sortBy(header));
}

for (const button of document.querySelectorAll(".open")) {
  button.closest("tr").addEventListener("click", () => {
    if (getSelection().isCollapsed) toggle(button.closest("tbody")); // Not while copying figures.
  });
}

const filter = document.getElementById("task");
function showChosenTask() {
  for (const section of document.querySelectorAll("section[data-task]")) {
    section.hidden = filter.value !== "" && section.dataset.task !== filter.value;
  }
}
filter.addEventListener("change", showChosenTask);
addEventListener("pageshow", showChosenTask); // Browsers restore the choice on reload.
