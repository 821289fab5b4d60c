// The address holds the whole view. Controls only change it, and `showAddress` follows it.

const taskMenu = document.querySelector("header select");
const address = () => new URLSearchParams(location.hash.slice(1));

function changeAddress(values) {
  const changed = address();
  for (const [key, value] of Object.entries(values)) {
    if (value === null) changed.delete(key);
    else changed.set(key, value);
  }
  history.replaceState(history.state, "", `#${changed}`.replaceAll("%2C", ","));
  showAddress();
}

/** The element whose id is these parts of the address. */
function named(...keys) {
  return document.getElementById(keys.map((key) => `${key}=${address().get(key)}`).join("&"));
}

/** Returns the view, the open row, and a promise that the charts have taken their room. */
function showAddress() {
  const view = ["task", "method", "limit", "view"].map((key) => named(key)).find(Boolean) ?? document.querySelector(".view");
  const row = named("task", "method");
  for (const part of document.querySelectorAll(".view, .row")) {
    part.classList.toggle("current", part === view || part === row);
  }
  const seed = row && `${row.id}&seed=${address().get("seed")}`;
  const current = [view.id, row?.id, seed, view.matches(".overview") && "view=overview"];
  for (const link of document.querySelectorAll("header a, .current td a")) {
    link.ariaCurrent = current.includes(link.hash.slice(1)) ? "true" : null;
  }
  taskMenu.value = named("task")?.id ?? "";
  sortTables(view);
  return { view, row, ready: showCharts(view) };
}

/** Goes to where the reader left this address, or else to the part that it names most closely. */
async function arrive(curveKeys = /^(seeds?|show|zoom-.*)$/) {
  const { view, row, ready } = showAddress();
  const place = history.state?.scrollY;
  const curves = [...address().keys()].some((key) => curveKeys.test(key)) && view.querySelector(".curves");
  const part = curves || row || view;
  if (location.hash) part.querySelector("h2, h3").focus({ preventScroll: true });
  await ready;
  if (place !== undefined || part === view) scrollTo(0, place ?? 0);
  else part.scrollIntoView();
}

const keepPlace = () => history.replaceState({ scrollY }, "");
history.scrollRestoration = "manual";
addEventListener("scrollend", keepPlace);
addEventListener("click", ({ target }) => target.closest("a[href^='#']") && keepPlace(), true);
addEventListener("hashchange", () => arrive());

// Each arrow key and letter changes the menu, but one visit to it makes one step in the history.
let isChoosing = false;
for (const name of ["blur", "pointerdown"]) taskMenu.addEventListener(name, () => (isChoosing = false));
taskMenu.addEventListener("change", () => {
  history[isChoosing ? "replaceState" : "pushState"](null, "", `#${taskMenu.value}`);
  isChoosing = true;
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
  arrive(/^seed$/);
});
