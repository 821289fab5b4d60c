// The charts of a task. In the address, `show` lists methods, `seeds` adds their single seeds,
// and `zoom-CHART` has the ends of the axes.

const dark = matchMedia("(prefers-color-scheme: dark)");
const chartsOf = new Map();
let library;

async function unpacked(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

async function loadLibrary() {
  const text = await unpacked(document.getElementById("library"));
  document.head.append(Object.assign(document.createElement("script"), { text }));
}

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const boxesOf = (part) => [...part.querySelectorAll("[name=show]")];
const shown = (value) =>
  value.toLocaleString("en", { maximumSignificantDigits: 4, notation: Math.abs(value) < 1e4 ? "standard" : "compact" });

async function showCharts(view) {
  const part = view.querySelector(".curves");
  if (!part) return;
  const [keys, method] = [address().get("show")?.split(","), address().get("method")];
  for (const box of boxesOf(part)) {
    box.checked = keys ? keys.includes(box.value) : box.defaultChecked;
    box.checked ||= box.value === method && (!keys || address().has("seed"));
  }
  part.querySelector("[name=seeds]").checked = address().has("seeds");
  if (!chartsOf.has(part)) chartsOf.set(part, makeCharts(part));
  for (const chart of await chartsOf.get(part)) chart.draw();
}

async function makeCharts(part) {
  const choose = (boxes) => {
    const keys = boxes.map((box) => box.value);
    changeAddress({ show: keys, ...(!keys.includes(address().get("method")) && { seed: null }) });
  };
  part.querySelector("fieldset").addEventListener("click", ({ target }) => {
    if (target.name === "show") choose(boxesOf(part).filter((box) => box.checked));
    if (target.name === "all") choose(boxesOf(part));
    if (target.name === "none") choose([]);
    if (target.name === "seeds") changeAddress({ seeds: target.checked ? 1 : null });
  });
  const data = JSON.parse(await unpacked(part.querySelector("script")));
  return data.map((chart) => new Chart(chart, part));
}

class Chart {
  constructor(data, part) {
    const figure = document.getElementById("chart").content.firstElementChild.cloneNode(true);
    Object.assign(this, { data, part, plot: figure.querySelector(".plot"), output: figure.querySelector("output") });
    figure.dataset.chart = data.key;
    figure.querySelector("b").textContent = this.plot.ariaLabel = data.title;
    figure.querySelector(".note").textContent = data.caption;
    figure.querySelector(".tools").addEventListener("click", ({ target }) => this.act(target.name));
    this.plot.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.act(event.key)) event.preventDefault();
    });
    part.querySelector(".charts").append(figure);
    // Only charts near the screen are drawn, so that a choice shows at once.
    const watch = (entries) => (this.isNear = entries.at(-1).isIntersecting) && this.draw();
    new IntersectionObserver(watch, { rootMargin: "200px" }).observe(figure);
    new ResizeObserver(() => this.draw()).observe(this.plot);
    dark.addEventListener("change", () => this.draw());
  }

  get methods() {
    const boxes = boxesOf(this.part).filter((box) => box.checked && Object.hasOwn(this.data.lines, box.value));
    return boxes.map(({ value: key, dataset, parentElement }) => {
      const line = this.data.lines[key];
      const chosenSeed = key === address().get("method") ? address().get("seed") : null;
      const seeds = Object.keys(line.seeds).filter((seed) => address().has("seeds") || seed === chosenSeed);
      const [swatch, name] = parentElement.querySelectorAll(".swatch, .name");
      return { ...dataset, key, line, seeds, chosenSeed, swatch, name: name.textContent };
    });
  }

  get zoom() {
    const ends = address().get(`zoom-${this.data.key}`)?.split(",").map(Number);
    return [2, 4].includes(ends?.length) && ends.every(Number.isFinite) ? ends : undefined;
  }

  set zoom(ends) {
    changeAddress({ [`zoom-${this.data.key}`]: ends && ends.map((end) => Number(end.toPrecision(6))) });
  }

  /** The ends of the x axis as it is drawn. On a logarithmic axis they are exponents. */
  get xAxis() {
    const { range, type } = this.plot.layout.xaxis;
    return type === "log" ? { range, from: Math.log10, to: (x) => 10 ** x } : { range, from: Number, to: Number };
  }

  figure(colors) {
    const { data, methods, zoom } = this;
    const highlightedLast = methods.toSorted((a, b) => a.width - b.width);
    return { data: highlightedLast.flatMap((method) => tracesOf(data, method)), layout: layoutOf(data, methods, zoom, colors) };
  }

  async draw() {
    if (!this.isNear) return;
    await (library ??= loadLibrary());
    const { methods, plot } = this;
    const choice = methods.map(({ key, seeds, chosenSeed }) => [key, seeds, chosenSeed]);
    const state = JSON.stringify([choice, this.zoom, dark.matches, plot.clientWidth]);
    if (state === this.drawn || !plot.clientWidth) return;
    const isFirst = !this.drawn;
    this.drawn = state;
    const { data, layout } = this.figure(dark.matches ? NIGHT : PAPER);
    const size = { width: plot.clientWidth, height: plot.clientHeight };
    await Plotly.react(plot, data, { ...layout, ...size }, { displayModeBar: false, showTips: false, doubleClick: "autosize" });
    if (isFirst) {
      for (const name of ["plotly_hover", "plotly_click"]) plot.on(name, ({ points }) => this.pointAt(points));
      plot.on("plotly_relayout", (change) => this.followDrag(change));
    }
    this.stops = this.findStops();
    // At first a distribution is read at the limit, and a curve at its end.
    const wanted = this.stop?.x ?? (this.data.shape === "steps" ? this.data.x.limits[0] : Infinity);
    this.read(this.stops.findLast(({ x }) => x <= wanted) ?? this.stops[0], Boolean(this.isMarked));
  }

  followDrag(change) {
    if (change["xaxis.autorange"] || change["yaxis.autorange"]) {
      this.drawn = "stale";
      this.zoom = null;
    } else if (Object.keys(change).some((key) => key.includes("axis.range"))) {
      this.zoom = [...this.xAxis.range.map(this.xAxis.to), ...this.plot.layout.yaxis.range];
    }
  }

  /** The places at which values can be read, from left to right. */
  findStops() {
    const all = this.methods.flatMap(({ key, line }) => line.x.map((x, index) => ({ x, key, index })));
    const stops = this.data.shape === "points" ? all : [...new Set(all.map(({ x }) => x))].map((x) => ({ x }));
    const [from, to] = this.zoom ?? [-Infinity, Infinity];
    return stops.filter(({ x }) => x >= from && x <= to).sort((a, b) => a.x - b.x);
  }

  pointAt([{ x, data, pointIndex }]) {
    const isIt = (stop) => (stop.key ? stop.key === data.meta && stop.index === pointIndex : stop.x === x);
    const stop = this.stops?.find(isIt);
    if (stop && (stop !== this.stop || !this.isMarked)) this.read(stop);
  }

  read(stop, isMarked = true) {
    Object.assign(this, { stop, isMarked });
    if (!stop) return this.output.replaceChildren("No chosen method has values here.");
    const isPoints = this.data.shape === "points";
    const lines = this.methods.map((method) => {
      const { x } = method.line;
      const nearest = x.reduce((best, _, i) => (Math.abs(x[i] - stop.x) < Math.abs(x[best] - stop.x) ? i : best), 0);
      const before = x.findLastIndex((value) => value <= stop.x);
      const isWithin = x[0] <= stop.x && stop.x <= x.at(-1);
      const index = { points: stop.key === method.key ? stop.index : nearest, steps: before, curves: isWithin ? nearest : -1 };
      return this.readout(method, index[this.data.shape], isMarked && stop.key === method.key);
    });
    const heading = isPoints ? "Mean reward and cost" : `${this.data.x.label}: ${shown(stop.x)}`;
    this.output.replaceChildren(element("p", { textContent: heading }), ...lines);
    const limits = this.plot.layout.shapes.filter((shape) => shape.label);
    const cursor = { ...across("x", stop.x), line: { color: "#888888", width: 1 } };
    if (isMarked) Plotly.relayout(this.plot, { shapes: [...limits, cursor] });
  }

  readout({ line, name, swatch, seeds }, index, isMarked) {
    const value = ({ x, y }) => shown(y[index]) + (this.data.shape === "points" ? ` at cost ${shown(x[index])}` : "");
    let text = index < 0 ? "–" : value(line);
    if (index >= 0 && line.at) text += line.at.length > 1 || this.data.x.limits.length > 1 ? `, limit ${line.at[index]}` : "";
    else if (index >= 0 && line.yLow) text += ` [${shown(line.yLow[index])}, ${shown(line.yHigh[index])}]`;
    // Methods are recorded at different steps.
    if (index >= 0 && this.data.shape === "curves" && line.x[index] !== this.stop.x) text += ` at ${shown(line.x[index])}`;
    const single = seeds.filter((seed) => line.seeds[seed].y[index] != null).map((seed) => `seed ${seed}: ${value(line.seeds[seed])}`);
    const entry = element("p", { className: isMarked ? "strong" : "" });
    entry.append(swatch.cloneNode(), element("span", { textContent: name }));
    entry.append(element("data", { textContent: text }), element("small", { textContent: single.join("; ") }));
    return entry;
  }

  /** Does what a key or a button of this name asks, and says whether there is such a thing. */
  act(name) {
    if (!this.stops) return false;
    const place = this.stops.indexOf(this.stop);
    const move = (to) => this.read(this.stops[Math.max(0, Math.min(to, this.stops.length - 1))]);
    const action = {
      ArrowLeft: () => move(place - 1),
      ArrowRight: () => move(place + 1),
      Home: () => move(0),
      End: () => move(Infinity),
      "+": () => this.scale(0.5),
      "-": () => this.scale(2),
      0: () => (this.zoom = null),
      svg: () => this.download("svg"),
      png: () => this.download("png"),
    }[name];
    action?.();
    return Boolean(action);
  }

  scale(factor) {
    const { range, from, to } = this.xAxis;
    const centre = this.stop ? from(this.stop.x) : (range[0] + range[1]) / 2;
    const [start, end] = range.map((each) => to(centre + factor * (each - centre)));
    const [least, most] = wholeRange(this.data, this.methods);
    // A distribution does not open on all its values.
    const isWhole = start <= least && end >= most && this.data.shape !== "steps";
    this.zoom = isWhole ? null : [Math.max(start, least), Math.min(end, most)];
  }

  /** A file is for paper: it is light, and has a legend. */
  async download(format) {
    const { data, layout } = this.figure(PAPER);
    const legend = { orientation: "h", y: -0.18, yanchor: "top" };
    const size = { width: 720, height: 440 + 10 * data.filter((trace) => trace.meta).length };
    const options = { format, ...size, scale: format === "png" ? 2 : 1 };
    const href = await Plotly.toImage({ data, layout: { ...layout, legend, showlegend: true } }, options);
    element("a", { href, download: `${this.data.name}.${format}` }).click();
  }
}
