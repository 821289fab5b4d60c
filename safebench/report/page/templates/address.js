// The address holds the whole view. Controls only change it, and `showAddress` follows it.

const address = () => new URLSearchParams(location.hash.slice(1));

function changeAddress(values) {
  const changed = address();
  for (const [key, value] of Object.entries(values)) {
    if (value === null) changed.delete(key);
    else changed.set(key, value);
  }
  history.replaceState(null, "", `#${changed}`.replaceAll("%2C", ","));
  showAddress();
}

/** The element whose id is these parts of the address. */
function named(...keys) {
  return document.getElementById(keys.map((key) => `${key}=${address().get(key)}`).join("&"));
}

/** Returns the part of the page that the address names most closely. */
function showAddress() {
  const view = named("task") ?? named("method") ?? named("view") ?? document.querySelector(".view");
  const row = named("task", "method");
  for (const part of document.querySelectorAll(".view, .row")) {
    part.classList.toggle("current", part === view || part === row);
  }
  const seed = row && `${row.id}&seed=${address().get("seed")}`;
  for (const link of document.querySelectorAll("nav a, .current td a")) {
    const target = link.hash.slice(1);
    const isCurrent = link.closest("nav") ? target === view.id : [row?.id, seed].includes(target);
    link.ariaCurrent = isCurrent ? "true" : null;
  }
  document.querySelector("nav select").value = named("task")?.id ?? "";
  sortTables(view);
  showCharts(view);
  return row && address().has("seed") ? view.querySelector(".curves") : (row ?? view);
}

function goToAddress() {
  const part = showAddress();
  part.querySelector("h2, h3").focus({ preventScroll: true });
  if (part.matches(".view")) scrollTo(0, 0);
  else part.scrollIntoView();
}

addEventListener("hashchange", goToAddress);
addEventListener("load", () => address().has("task") && address().has("method") && goToAddress());

document.querySelector("nav select").addEventListener("change", (event) => {
  // The focus stays here, so that the arrow keys can go on to the next task.
  history.pushState(null, "", `#${event.target.value}`);
  showAddress();
});

// A link within a task keeps the choice of curves, the zoom and the order.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#task=']");
  const target = new URLSearchParams(link?.hash.slice(1));
  if (!link || target.get("task") !== address().get("task") || event.ctrlKey || event.metaKey) return;
  for (const [key, value] of address()) {
    if (!["task", "method", "seed"].includes(key)) target.set(key, value);
  }
  event.preventDefault();
  history.pushState(null, "", `#${target}`.replaceAll("%2C", ","));
  goToAddress();
});
