// The thumbnails. Only those in view exist, so neither time nor memory grows with the run.

const STATUSES = ["error", "unreadable", "no_face", "poor_fit", "ok"];
const [CARD_WIDTH, CAPTION_HEIGHT] = [140, 36];
const collator = new Intl.Collator(undefined, { numeric: true });
// A line without a fit has no number to sort by, and goes last.
const rising = (key) => (a, b) => (key(a) ?? Infinity) - (key(b) ?? Infinity) || 0;
const ORDERS = {
  input: () => 0,
  worst: rising((row) => row.pixel_error && -row.pixel_error),
  best: rising((row) => row.pixel_error),
  status: rising((row) => STATUSES.indexOf(row.status)),
  name: (a, b) => collator.compare(a.source, b.source),
  yaw: rising((row) => row.pose?.[0]),
};
const [scroller, grid, hiddenStatuses] = [byId("scroller"), byId("grid"), new Set()];
let [listed, cards] = [[], new Map()];

function thumbnail(row) {
  if (row.preview) return html("img", { src: addressOf(row.preview), alt: "" });
  return row.landmarks ? sketch(row.landmarks) : html("span");
}

function select(row) {
  showDetail(row);
  layOut();
}

function newCard(row) {
  const error = row.pixel_error === undefined ? "" : ` · ${row.pixel_error.toFixed(3)}`;
  const status = html("span", { "data-status": row.status }, row.status + error);
  const card = html("button", { class: "card", title: row.source }, thumbnail(row), html("span", {}, nameOf(row)), status);
  card.addEventListener("click", () => select(row));
  return card;
}

function layOut() {
  const columns = Math.max(Math.floor(scroller.clientWidth / CARD_WIDTH), 1);
  const width = Math.floor(scroller.clientWidth / columns);
  const height = width + CAPTION_HEIGHT;
  grid.style.height = `${Math.ceil(listed.length / columns) * height}px`;
  const first = Math.max(Math.floor(scroller.scrollTop / height) - 1, 0) * columns;
  const rows = listed.slice(first, first + (Math.ceil(scroller.clientHeight / height) + 3) * columns);
  const kept = new Map(rows.map((row) => [row, cards.get(row) ?? newCard(row)]));
  for (const [row, card] of cards) if (!kept.has(row)) card.remove();
  cards = kept;
  [...cards].forEach(([row, card], offset) => {
    const [left, top] = [(offset % columns) * width, Math.floor((first + offset) / columns) * height];
    Object.assign(card.style, { left: `${left}px`, top: `${top}px`, width: `${width}px` });
    card.setAttribute("aria-pressed", row === selected);
    // A card that is in its place is left there, or it would lose the keyboard's focus.
    if (grid.children[offset] !== card) grid.insertBefore(card, grid.children[offset] ?? null);
  });
}

function relist() {
  const [words, leastError] = [byId("search").value.toLowerCase(), byId("least-error").valueAsNumber];
  const wanted = (row) =>
    !hiddenStatuses.has(row.status) &&
    row.source.toLowerCase().includes(words) &&
    (!leastError || row.pixel_error >= leastError);
  listed = report.rows.filter(wanted).sort(ORDERS[byId("order").value]);
  byId("count").value = `${listed.length} of ${report.rows.length}`;
  scroller.scrollTop = 0;
  layOut();
}

for (const status of [...STATUSES].reverse()) {
  const count = report.rows.filter((row) => row.status === status).length;
  const box = html("input", { type: "checkbox", checked: "", name: status });
  box.addEventListener("input", () => hiddenStatuses[box.checked ? "delete" : "add"](status));
  if (count) byId("statuses").append(html("label", { "data-status": status }, box, ` ${count} ${status}`));
}
document.title = byId("title").textContent = `morphlight: ${report.folder}`;
document.querySelector("header").addEventListener("input", relist);
scroller.addEventListener("scroll", layOut);
new ResizeObserver(layOut).observe(scroller);
relist();
// The thumbnails are painted first, as WebGL can take a second to start.
const opening = report.rows.find((row) => row.coefficients) ?? report.rows[0];
requestAnimationFrame(() => setTimeout(() => opening && !selected && select(opening)));
