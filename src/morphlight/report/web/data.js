// What page.py packed, and helpers for all the other scripts, which share one scope.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
byId("data").remove();

function bufferOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes.buffer;
}

function unpacked([step, size, base64]) {
  const values = new Float32Array(new (size === 1 ? Int8Array : Int16Array)(bufferOf(base64)));
  for (let at = 0; at < values.length; at++) values[at] *= step;
  return values;
}

// Children that are strings become text, never markup.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Whatever a path holds, its address stays relative to the page.
const addressOf = (path) => `./${path.split("/").map(encodeURIComponent).join("/")}`;

function nameOf(row) {
  // The frame comes first, as a thumbnail cuts a long name short.
  const frame = row.frame === undefined ? "" : `Frame ${row.frame} · `;
  return frame + row.source.split(/[\\/]/).pop() + (row.face ? ` · face ${row.face}` : "");
}
