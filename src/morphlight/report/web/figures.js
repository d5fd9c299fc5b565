// Small drawings: a face's landmarks, and its costs.

const LANDMARK_LINES = [[0, 17], [17, 22], [22, 27], [27, 31], [31, 36]];
const LANDMARK_LOOPS = [[36, 42], [42, 48], [48, 60], [60, 68]];

function sketch(packed) {
  const values = unpacked([1, ...packed.slice(1)]);
  const points = ([first, end]) => [...values.subarray(2 * first, 2 * end)];
  const loops = LANDMARK_LOOPS.map(points).map((loop) => [...loop, loop[0], loop[1]]);
  const lines = [...LANDMARK_LINES.map(points), ...loops].map((line) => svg("polyline", { points: line.join(" ") }));
  return svg("svg", { class: "sketch", viewBox: "-160 -160 320 320" }, ...lines);
}

// Each stage has its own costs, so each gets its own scale.
function convergenceChart(convergence) {
  const stages = Object.entries(convergence).filter(([, costs]) => costs.length && !costs.includes(null));
  const [width, height, gap] = [600 / stages.length, 80, 12];
  const short = (cost) => Number(cost.toPrecision(4));
  const charts = stages.map(([name, costs], index) => {
    const [least, most] = [Math.min(...costs), Math.max(...costs)];
    const points = costs.map((cost, step) => [
      gap + ((width - 2 * gap) * (step + 0.5)) / costs.length,
      gap + (height - 2 * gap) * (most > least ? (most - cost) / (most - least) : 0.5),
    ]);
    const dots = points.map(([cx, cy], step) => svg("circle", { cx, cy, r: 3 }, svg("title", {}, `${costs[step]}`)));
    return svg(
      "g",
      { transform: `translate(${index * width})` },
      svg("rect", { x: 2, width: width - 4, height }),
      svg("polyline", { points: points.join(" ") }),
      ...dots,
      svg("text", { x: width / 2, y: height + 14 }, name),
      svg("text", { x: width / 2, y: height + 28 }, `${short(costs[0])} → ${short(costs.at(-1))}`),
    );
  });
  return charts.length ? svg("svg", { viewBox: `0 0 600 ${height + 32}` }, ...charts) : null;
}
