// Making elements and writing numbers. Text from the program only ever becomes a text node or an attribute's value.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const element = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const sum = (values) => values.reduce((a, b) => a + b, 0);
const highest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

const UNITS = {
  B: ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"].map((name, power) => [1024 ** power, name]),
  ms: [
    [1, "ms"],
    [1e3, "s"],
    [6e4, "min"],
    [3.6e6, "h"],
  ],
  i: [
    [1, ""],
    [1e3, "k"],
    [1e6, "M"],
    [1e9, "G"],
    [1e12, "T"],
  ],
};

const unitFor = (value, kind) => UNITS[kind].findLast(([factor]) => value >= factor) ?? UNITS[kind][0];
const TENTHS = new Intl.NumberFormat("en", {
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
  roundingMode: "halfEven",
});

// As heapsnap.text.format_bytes has it, so that the page agrees with the summary.
function formatBytes(size) {
  if (size < 1024) return `${size} B`;
  const [factor, name] = UNITS.B.slice(1).find(([factor]) => size / factor < 999.95) ?? UNITS.B.at(-1);
  return `${TENTHS.format(size / factor)} ${name}`;
}

function formatTime(ms) {
  const [factor, name] = unitFor(ms, "ms");
  return `${TENTHS.format(ms / factor)} ${name}`;
}

const formatCount = (count) => count.toLocaleString("en");
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const signed = (format, value) => (value < 0 ? "-" : value ? "+" : "") + format(Math.abs(value));

function formatShare(part, whole) {
  if (!whole) return "";
  return part > 0 && part < whole / 1000 ? "<0.1%" : `${((100 * part) / whole).toFixed(1)}%`;
}

// At most `count` round values from low to high, each with its label.
function roundTicks(low, high, kind, count) {
  const [factor, name] = unitFor(high / 2, kind);
  const rough = Math.max((high - low) / factor / count, factor === 1 && kind !== "ms" ? 1 : 1e-9);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((multiple) => multiple * power >= rough) * power;
  const ticks = [];
  for (let index = Math.ceil(low / factor / step); index * step * factor <= high; index++) {
    ticks.push([index * step * factor, index ? `${+(index * step).toPrecision(10)} ${name}` : "0"]);
  }
  return ticks;
}
