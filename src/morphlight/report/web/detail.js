// The panel for one face.

const PANELS = ["Photo", "Overlay", "Shape", "Re-render"];
const KEY_TURNS = { ArrowLeft: [-5, 0], ArrowRight: [5, 0], ArrowUp: [0, -5], ArrowDown: [0, 5] };
const controls = byId("controls").elements;
let [selected, angles, headView] = [null, [0, 0, 0], undefined];

function showDetail(row) {
  selected = row;
  byId("detail").hidden = false;
  byId("name").replaceChildren(nameOf(row), " ", html("span", { "data-status": row.status }, row.status));
  byId("source").textContent = row.source;
  byId("message").textContent = row.message ?? "";
  byId("pictures").replaceChildren(...picturesOf(row));
  byId("fit").hidden = !row.coefficients;
  if (!row.coefficients) return;
  const chart = convergenceChart(row.convergence ?? {});
  const caption = html("figcaption", {}, "Cost after each step, on each stage's own scale");
  byId("convergence").replaceChildren(...(chart ? [chart, caption] : []));
  const [yaw, pitch, roll] = row.pose.map((angle) => `${angle}°`);
  const measures = Object.entries({ yaw, pitch, roll, steps: row.iterations, ...row.quality });
  const entry = ([name, value]) => [html("dt", {}, name.replaceAll("_", " ")), html("dd", {}, `${value ?? "–"}`)];
  byId("measures").replaceChildren(...measures.flatMap(entry));
  loadHead();
  showAsFitted();
}

function picturesOf(row) {
  if (row.preview) {
    const captions = html("figcaption", { class: "captions" }, ...PANELS.map((name) => html("span", {}, name)));
    return [html("img", { src: addressOf(row.preview), alt: PANELS.join(", ") }), captions];
  }
  // Just after a frame's own time, so that rounding doesn't pick the one before.
  return row.overlay ? [html("video", { src: `${addressOf(row.overlay)}#t=${row.time + 0.001}`, controls: "" })] : [];
}

function loadHead() {
  if (headView === undefined) {
    const gl = byId("head").getContext("webgl2", { preserveDrawingBuffer: true });
    headView = gl && new HeadView(gl, report.model);
    if (!gl) byId("head-caption").textContent = "The 3D view needs WebGL 2, which this browser has switched off.";
  }
  headView?.load(unpacked(selected.coefficients), controls.expression.checked);
}

function showAsFitted() {
  // In the camera frame, y is down and z is away.
  const [x, y, z] = selected.light ?? [0, 0, -1];
  controls.azimuth.value = (Math.atan2(x, -z) * 180) / Math.PI;
  controls.elevation.value = (Math.atan2(-y, Math.hypot(x, z)) * 180) / Math.PI;
  angles = [...selected.pose];
  drawHead();
}

function drawHead() {
  const [azimuth, elevation, ambient] = ["azimuth", "elevation", "ambient"].map((name) => controls[name].valueAsNumber);
  headView?.draw(angles, { azimuth, elevation, ambient, skin: Number(controls.skin.checked) });
}

function turnBy(across, down, lamp) {
  if (lamp) {
    controls.azimuth.valueAsNumber += across;
    controls.elevation.valueAsNumber -= down;
  } else {
    angles = [angles[0] + across, angles[1] + down, angles[2]];
  }
  drawHead();
}

byId("as-fitted").addEventListener("click", showAsFitted);
byId("controls").addEventListener("input", (event) => {
  if (event.target === controls.expression) loadHead();
  drawHead();
});
byId("head").addEventListener("pointerdown", (event) => event.target.setPointerCapture(event.pointerId));
byId("head").addEventListener("pointermove", (event) => {
  if (event.target.hasPointerCapture(event.pointerId)) turnBy(event.movementX, event.movementY, event.shiftKey);
});
byId("head").addEventListener("keydown", (event) => {
  if (!(event.key in KEY_TURNS)) return;
  event.preventDefault();
  turnBy(...KEY_TURNS[event.key], event.shiftKey);
});
