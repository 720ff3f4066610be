// The report's controls and readouts. Every plot arrives drawn; this only swaps and annotates them.

/** @typedef {{left: number, top: number, right: number, bottom: number}} Area */
/**
 * A plot's values. Positions are in points, and `span` holds the base-2 logarithms of the values
 * at the area's bottom and top. A value is empty, alone, or followed by its interval.
 * @typedef {object} Curves
 * @property {Area} area
 * @property {"micros" | "ratio"} unit
 * @property {[number, number]} span
 * @property {[number, string][]} columns
 * @property {[string, number[][]][]} series
 */

/** Every plot's width in points. */
const WIDTH = 480;
/** The most series that a readout lists. */
const LISTED = 12;

/**
 * @template {Element} T
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => T} kind
 * @returns {T[]}
 */
const all = (parent, selector, kind) =>
  [...parent.querySelectorAll(selector)].flatMap((found) => (found instanceof kind ? [found] : []));

const [tip] = all(document, "#tip", HTMLElement);

/** @type {Map<string, Promise<unknown>>} */
const unpacked = new Map();

/**
 * Reads compressed JSON in Base64.
 * @param {string} packed
 * @returns {Promise<unknown>}
 */
function unpack(packed) {
  const read = () => {
    const gzip = new Blob([Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0))]);
    return new Response(gzip.stream().pipeThrough(new DecompressionStream("gzip"))).json();
  };
  const value = unpacked.get(packed) ?? read();
  unpacked.set(packed, value);
  return value;
}

/** @param {HTMLElement} tabs */
function setUpTabs(tabs) {
  const buttons = all(tabs, ":scope > nav > button", HTMLButtonElement);
  const panels = all(tabs, ":scope > .panel", HTMLElement);
  /** @param {number} shown */
  const show = (shown) => {
    buttons.forEach((button, index) => button.setAttribute("aria-current", String(index === shown)));
    panels.forEach((panel, index) => (panel.hidden = index !== shown));
  };
  buttons.forEach((button, index) => button.addEventListener("click", () => show(index)));
  show(0);
}

/** @param {HTMLElement} picker */
function setUpPicker(picker) {
  const [select] = all(picker, "select", HTMLSelectElement);
  const [slider] = all(picker, "input", HTMLInputElement);
  const batches = (picker.dataset.packed ?? "").split(" ");
  const size = Number(picker.dataset.batch);
  /** @param {number} index */
  const show = async (index) => {
    select.selectedIndex = slider.valueAsNumber = index;
    const views = /** @type {string[]} */ (await unpack(batches[Math.floor(index / size)]));
    // A later pick may have been unpacked sooner.
    if (select.selectedIndex === index && picker.nextElementSibling) {
      picker.nextElementSibling.innerHTML = views[index % size];
    }
  };
  select.addEventListener("change", () => show(select.selectedIndex));
  slider.addEventListener("input", () => show(slider.valueAsNumber));
}

/** @param {HTMLElement} button */
async function download(button) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([String(await unpack(button.dataset.packed ?? ""))]));
  link.download = button.dataset.download ?? "";
  link.click();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
}

function clear() {
  tip.hidden = true;
  document.querySelectorAll(".overlay").forEach((overlay) => overlay.remove());
}

/**
 * Draws a path, given in points, over a figure's plot and within its area.
 * @param {HTMLElement} figure
 * @param {Area} area
 * @param {Record<string, string>} attributes
 */
function overlay(figure, { left, top, right, bottom }, attributes) {
  const [plot] = all(figure, ".plot > svg", SVGSVGElement);
  const scale = plot.viewBox.baseVal.width / WIDTH;
  const box = [left, top, right - left, bottom - top];
  const [x, y, width, height] = box.map((length) => String(length * scale));
  /** @type {(name: string, attributes: Record<string, string>) => Element} */
  const make = (name, attributes) => {
    const element = document.createElementNS(plot.namespaceURI, name);
    Object.entries(attributes).forEach(([key, value]) => element.setAttribute(key, value));
    return element;
  };
  const clip = make("svg", { class: "overlay", x, y, width, height, viewBox: box.join(" ") });
  plot.appendChild(clip).append(make("path", attributes));
}

/** @param {Area} area */
const outline = ({ left, top, right, bottom }) => `M${left} ${top}H${right}V${bottom}H${left}Z`;

/**
 * Shows lines of text beside the pointer, within the window.
 * @param {PointerEvent} event
 * @param {(Node | string)[][]} lines
 */
function showTip({ clientX, clientY }, lines) {
  tip.replaceChildren();
  lines.forEach((parts) => tip.appendChild(document.createElement("div")).append(...parts));
  tip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tip;
  const left = clientX + width + 24 < innerWidth ? clientX + 16 : clientX - width - 16;
  const top = clientY + height + 24 < innerHeight ? clientY + 16 : clientY - height - 16;
  tip.style.left = `${Math.max(8, left)}px`;
  tip.style.top = `${Math.max(8, top)}px`;
}

/**
 * A value with its interval, all in the unit that suits the value.
 * @param {number[]} value
 * @param {Curves["unit"]} unit
 */
function format([middle, ...interval], unit) {
  const thousands = Math.max(-1, Math.min(2, Math.floor(Math.log10(middle) / 3)));
  const divisor = unit === "ratio" ? 1 : 1000 ** thousands;
  const name = unit === "ratio" ? "×" : [" ns", " µs", " ms", " s"][thousands + 1];
  /** @param {number} number */
  const scaled = (number) => Number((number / divisor).toPrecision(4));
  return scaled(middle) + name + (interval.length ? ` (${interval.map(scaled).join("–")})` : "");
}

/**
 * What holds both a figure and its legend.
 * @param {Element} part
 */
const legendScope = (part) => part.closest(".shared-legend") ?? part.closest("figure") ?? part;

/**
 * @param {HTMLElement} figure
 * @returns {Curves}
 */
const curvesOf = (figure) => JSON.parse(figure.dataset.curves ?? "");

/**
 * @param {HTMLElement} figure
 * @param {PointerEvent} event
 * @param {number} x
 */
function readCurves(figure, event, x) {
  const { area, unit, columns, series } = curvesOf(figure);
  const distances = columns.map(([position]) => Math.abs(position - x));
  const column = distances.indexOf(Math.min(...distances));
  const [position, label] = columns[column];
  const keys = all(legendScope(figure), ".legend li", HTMLElement);
  const ranked = series.filter(([, values]) => values[column].length);
  ranked.sort(([, a], [, b]) => a[column][0] - b[column][0]);
  const lines = ranked.slice(0, LISTED).map(([name, values]) => [
    keys.find((key) => key.dataset.name === name)?.firstChild?.cloneNode(true) ?? name,
    format(values[column], unit),
  ]);
  const rest = ranked.length > LISTED ? [[`and ${ranked.length - LISTED} more`]] : [];
  overlay(figure, area, { class: "pointer", d: `M${position} ${area.top}V${area.bottom}` });
  showTip(event, [[label], ...lines, ...rest]);
}

/**
 * @param {HTMLElement} figure
 * @param {PointerEvent} event
 * @param {number} x
 * @param {number} y
 */
async function readCells(figure, event, x, y) {
  /** @type {Area} */
  const area = JSON.parse(figure.dataset.area ?? "");
  const packed = figure.closest("[data-cells]")?.getAttribute("data-cells") ?? "";
  const rows = /** @type {string[][][]} */ (await unpack(packed));
  const width = (area.right - area.left) / rows[0].length;
  const height = (area.bottom - area.top) / rows.length;
  const [column, row] = [(x - area.left) / width, (area.bottom - y) / height].map(Math.floor);
  const lines = rows[row]?.[column];
  if (lines && event === latest) {
    const [left, bottom] = [area.left + column * width, area.bottom - row * height];
    const cell = { left, bottom, right: left + width, top: bottom - height };
    overlay(figure, area, { class: "pointer", d: outline(cell) });
    showTip(event, lines.map((line) => [line]));
  }
}

/**
 * Picks one curve out of the plots that share a legend.
 * @param {HTMLElement} key
 */
function trace(key) {
  const stroke = key.querySelector("path")?.getAttribute("stroke") ?? "";
  const figures = all(document, "[data-curves]", HTMLElement);
  for (const figure of figures.filter((figure) => legendScope(figure) === legendScope(key))) {
    const { area, span: [low, high], columns, series } = curvesOf(figure);
    const values = series.find(([name]) => name === key.dataset.name)?.[1] ?? [];
    const scale = (area.bottom - area.top) / (high - low);
    const points = values.flatMap(([value], column) =>
      value ? [`${columns[column][0]} ${area.bottom - (Math.log2(value) - low) * scale}`] : [],
    );
    if (points.length) {
      overlay(figure, area, { class: "dimmed", d: outline(area) });
      overlay(figure, area, { class: "trace", stroke, d: `M${points.join("L")}` });
    }
  }
}

/** @type {Event | undefined} */
let latest;

/**
 * Answers the pointer, or the keyboard's focus, with a readout or a traced curve.
 * @param {Event} event
 */
function inspect(event) {
  latest = event;
  clear();
  if (!(event.target instanceof Element)) return;
  const key = event.target.closest(".legend li");
  const plot = event.target.closest(".plot > svg");
  const figure = plot?.closest("figure");
  if (key instanceof HTMLElement) {
    trace(key);
  } else if (plot && figure && event instanceof PointerEvent) {
    const { left, top, width } = plot.getBoundingClientRect();
    const [x, y] = [event.clientX - left, event.clientY - top].map((px) => (px * WIDTH) / width);
    if (figure.dataset.curves) readCurves(figure, event, x);
    if (figure.dataset.area) readCells(figure, event, x, y);
  }
}

document.documentElement.classList.add("scripted");
all(document, ".tabs", HTMLElement).forEach(setUpTabs);
all(document, ".picker", HTMLElement).forEach(setUpPicker);
for (const button of all(document, "[data-download]", HTMLElement)) {
  button.addEventListener("click", () => download(button));
}
document.getElementById("theme")?.addEventListener("click", switchTheme);
["pointermove", "pointerdown", "focusin"].forEach((name) => addEventListener(name, inspect));
addEventListener("wheel", clear);
addEventListener("pointercancel", clear);
addEventListener("beforeprint", () => {
  clear();
  all(document, "details", HTMLDetailsElement).forEach((details) => (details.open = true));
});
