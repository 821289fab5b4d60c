// From a chart of chart_data.py and a choice of methods to what Plotly draws.

const DASHES = { "-": "solid", "--": "dash", ":": "dot", "-.": "dashdot" };
const MARKERS = {
  o: "circle", s: "square", "^": "triangle-up", D: "diamond", v: "triangle-down",
  P: "cross", X: "x", "*": "star", "<": "triangle-left", ">": "triangle-right",
};
const PAPER = { ink: "#1c2127", rule: "#e4e7eb", paper: "#ffffff" };
const NIGHT = { ink: "#e3e7ec", rule: "#30363d", paper: "#14181d" };

/** Plotly reads some HTML in its texts. */
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function tracesOf(chart, method) {
  const { line, color } = method;
  const isPoints = chart.shape === "points";
  const shape = chart.shape === "steps" ? "hv" : "linear";
  const mode = isPoints || line.x.length === 1 ? "lines+markers" : "lines";
  const aside = { x: line.x, mode, showlegend: false, hoverinfo: "skip" };
  const bars = (axis) => ({
    array: line[axis].map((mean, i) => line[`${axis}High`][i] - mean),
    arrayminus: line[axis].map((mean, i) => mean - line[`${axis}Low`][i]),
    color, thickness: 1, width: 0,
  });
  const traces = [];
  if (line.yLow && !isPoints && !method.seeds.length) {
    const outline = { x: [...line.x, ...line.x.toReversed()], y: [...line.yHigh, ...line.yLow.toReversed()] };
    traces.push({ ...aside, ...outline, mode: "none", fill: "toself", fillcolor: `${color}22` });
  }
  if (line.limit) traces.push({ ...aside, ...line.limit, line: { color, width: 0.7, shape: "vh" } });
  if (line.frontier) traces.push({ ...aside, ...line.frontier, line: { color, width: 1 }, marker: { color, size: 4 } });
  for (const seed of method.seeds) {
    const isChosen = seed === method.chosenSeed;
    traces.push({
      ...aside, ...line.seeds[seed], name: `${plain(method.name)}, seed ${seed}`,
      mode: isPoints ? "markers" : mode, opacity: isChosen ? 1 : 0.5, showlegend: isChosen,
      line: { color, shape, width: isChosen ? 2 : 0.8, dash: isChosen ? "dot" : "solid" },
      marker: { color, size: isChosen ? 10 : 5, symbol: isChosen ? "x" : "circle" },
    });
  }
  traces.push({
    x: line.x, y: line.y, mode: "lines+markers", name: plain(method.name), meta: method.key, hoverinfo: "none",
    line: { color, shape, dash: DASHES[method.dash], width: 1.3 * method.width },
    marker: { color, symbol: MARKERS[method.marker], size: isPoints ? 10 : 8, maxdisplayed: isPoints ? 0 : 5 },
    ...(isPoints && { error_x: bars("x"), error_y: bars("y") }),
  });
  return traces;
}

/** A model-based method's whole run can be a hundredth of an on-policy one's. */
function isLogarithmic(chart, methods) {
  const ends = methods.map(({ line }) => line.x.at(-1));
  const isPositive = methods.every(({ line }) => line.x[0] > 0);
  return chart.shape === "curves" && isPositive && Math.max(...ends) > 8 * Math.min(...ends);
}

/** Every line within `[from, to]`, and the intervals as far as they leave the lines most room. */
function fittedRange(chart, methods, axis, [from, to] = [-Infinity, Infinity]) {
  const [values, ends] = [[...chart[axis].limits], []];
  for (const { line, seeds } of methods) {
    const within = (all = []) => all.filter((v, i) => v !== null && line.x[i] >= from && line.x[i] <= to);
    values.push(...within(line[axis]), ...seeds.flatMap((seed) => within(line.seeds[seed][axis])));
    values.push(...(axis === "y" && line.limit ? line.limit.y : []));
    ends.push(...within(line[`${axis}Low`]), ...within(line[`${axis}High`]));
  }
  if (!values.length) return [0, 1];
  const least = (all) => all.reduce((a, b) => Math.min(a, b), Infinity);
  const most = (all) => all.reduce((a, b) => Math.max(a, b), -Infinity);
  const [low, high] = [least(values), most(values)];
  const room = (chart.shape === "points" ? 1 : 0.25) * (high - low) || Infinity;
  const start = Math.min(low, Math.max(least(ends), low - room, low >= 0 ? 0 : -Infinity));
  const end = Math.max(high, Math.min(most(ends), high + room));
  const margin = 0.04 * (end - start) || 0.5;
  return [start - margin, end + margin];
}

/** The ends of the x axis with every value in view. */
function wholeRange(chart, methods) {
  const [start, end] = fittedRange(chart, methods, "x");
  const first = Math.min(...methods.map(({ line }) => line.x[0]));
  if (isLogarithmic(chart, methods)) return [first / 1.1, end];
  return [chart.shape === "curves" && first > 0 ? Math.max(start, 0) : start, end];
}

/** The costs of all but the worst 2% of episodes, since a single one can cost many times more. */
function bulkOf(chart, methods) {
  const ends = methods.map(({ line }) => line.x[line.y.findIndex((share) => share <= 0.02)]);
  const end = 1.1 * Math.max(...chart.x.limits, ...ends) || 1;
  return [Math.min(-0.02 * end, ...methods.map(({ line }) => line.x[0])), end];
}

/** `zoom` is the ends of x, or those of x and y. */
function layoutOf(chart, methods, zoom, colors) {
  const isLog = isLogarithmic(chart, methods);
  const fitted = chart.shape === "steps" ? bulkOf(chart, methods) : wholeRange(chart, methods);
  const x = zoom?.slice(0, 2) ?? fitted;
  const y = zoom?.length === 4 ? zoom.slice(2) : fittedRange(chart, methods, "y", zoom && x);
  const axis = (name, range) => ({
    title: { text: plain(chart[name].label), standoff: 6 }, range,
    gridcolor: colors.rule, zeroline: false, automargin: true,
  });
  const limits = ["x", "y"].flatMap((name) =>
    chart[name].limits.map((limit) => ({
      ...across(name, limit), line: { color: colors.ink, width: 1, dash: "dash" },
      label: { text: `limit ${limit}`, textposition: "end", yanchor: "bottom", xanchor: "right", font: { size: 10 } },
    })),
  );
  return {
    xaxis: { ...axis("x", isLog ? x.map((end) => Math.log10(end > 0 ? end : fitted[0])) : x), type: isLog ? "log" : "linear" },
    yaxis: axis("y", y),
    shapes: limits,
    font: { family: "system-ui, sans-serif", size: 12, color: colors.ink },
    paper_bgcolor: colors.paper, plot_bgcolor: colors.paper,
    margin: { l: 50, r: 12, t: 10, b: 40 },
    showlegend: false,
    hovermode: chart.shape === "points" ? "closest" : "x", hoverdistance: -1,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger has to scroll.
  };
}

/** A line across the whole plot, at a value of one axis. */
function across(axis, value) {
  const other = axis === "x" ? "y" : "x";
  return {
    type: "line", [`${axis}0`]: value, [`${axis}1`]: value,
    [`${other}ref`]: "paper", [`${other}0`]: 0, [`${other}1`]: 1,
  };
}
