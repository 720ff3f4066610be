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
 * @property {{leader: string | null, note: string | null}[]} notes
 */
/**
 * The part of a plot that is read out: a map's cell, or a column of curves with the rank of the
 * first one listed as its row.
 * @typedef {{column: number, row: number}} Place
 */
/** @typedef {{clientX: number, clientY: number}} Spot */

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

const [tip, spoken] = all(document, "#tip, #spoken", HTMLElement);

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

/** The view is kept in the address's fragment, so that a reload or a link brings it back. */
const view = new URLSearchParams();
/** @type {(() => void)[]} */
const restorers = [];
/** Browsers limit how often an address may change, so a held key saves only when it is let go. */
let keyHeld = false;

function saveView() {
  const fragment = `#${view}`;
  if (!keyHeld && view.size && fragment !== location.hash) history.replaceState(null, "", fragment);
}

function restoreView() {
  [...view.keys()].forEach((key) => view.delete(key));
  new URLSearchParams(location.hash.slice(1)).forEach((value, key) => view.set(key, value));
  restorers.forEach((restore) => restore());
}

/**
 * Keeps a choice among `labels` in the view. Returns the function that records a new choice.
 * @param {string} key
 * @param {string[]} labels
 * @param {number} initial
 * @param {(index: number) => void} show
 * @returns {(index: number) => void}
 */
function remember(key, labels, initial, show) {
  let shown = initial;
  restorers.push(() => {
    const kept = labels.indexOf(view.get(key) ?? "");
    const index = kept < 0 ? initial : kept;
    if (index !== shown) show((shown = index));
  });
  return (index) => {
    view.set(key, labels[(shown = index)]);
    saveView();
  };
}

/**
 * A control's key in the view: its subject, after the names of the panels that hold it.
 * @param {Element} control
 * @returns {string}
 */
function keyOf(control, subject = control.getAttribute("data-subject") ?? "") {
  const panel = control.closest(".panel");
  if (!panel?.parentElement) return subject.toLowerCase();
  const index = all(panel.parentElement, ":scope > .panel", Element).indexOf(panel);
  const name = all(panel.parentElement, ":scope > nav > button", Element)[index]?.textContent;
  return keyOf(panel.parentElement, name ? `${name}.${subject}` : subject);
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
  const record = remember(keyOf(tabs), buttons.map((button) => button.textContent ?? ""), 0, show);
  buttons.forEach((button, index) =>
    button.addEventListener("click", () => {
      show(index);
      record(index);
    }),
  );
  show(0);
}

/** @param {HTMLElement} picker */
function setUpPicker(picker) {
  const [select] = all(picker, "select", HTMLSelectElement);
  const [slider] = all(picker, "input", HTMLInputElement);
  const labels = [...select.options].map((option) => option.text);
  const batches = (picker.dataset.packed ?? "").split(" ");
  const size = Number(picker.dataset.batch);
  /** @param {number} index */
  const show = async (index) => {
    select.selectedIndex = slider.valueAsNumber = index;
    slider.ariaValueText = labels[index];
    const views = /** @type {string[]} */ (await unpack(batches[Math.floor(index / size)]));
    // A later pick may have been unpacked sooner.
    if (select.selectedIndex === index && picker.nextElementSibling) {
      picker.nextElementSibling.innerHTML = views[index % size];
    }
  };
  const record = remember(keyOf(picker), labels, select.selectedIndex, show);
  slider.ariaValueText = select.value;
  select.addEventListener("change", () => show(select.selectedIndex));
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  [select, slider].forEach((part) => part.addEventListener("change", () => record(select.selectedIndex)));
}

/**
 * @param {HTMLDetailsElement} details
 * @param {number} index
 */
function setUpDetails(details, index) {
  const record = remember(`details-${index + 1}`, ["closed", "open"], 0, (open) => (details.open = open > 0));
  details.firstElementChild?.addEventListener("click", () => record(details.open ? 0 : 1));
}

/** @param {HTMLElement} button */
function setUpTheme(button) {
  const themes = ["system", "light", "dark"];
  const { dataset } = document.documentElement;
  /** @param {number} index */
  const show = (index) => (dataset.theme = themes[index]);
  const record = remember("theme", themes, 0, show);
  button.addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches;
    const index = dataset.theme === "dark" || (dataset.theme !== "light" && system) ? 1 : 2;
    show(index);
    record(index);
  });
}

/** @param {HTMLElement} button */
async function download(button) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([String(await unpack(button.dataset.packed ?? ""))]));
  link.download = button.dataset.download ?? "";
  link.click();
}

/**
 * The event that the readout answers. An earlier one's answer may still be on its way.
 * @type {Event | undefined}
 */
let latest;

function clear() {
  latest = undefined;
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
 * Shows lines of text beside a spot, within the window.
 * @param {Spot} spot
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
 * A plot's columns and rows, and how to read them.
 * @typedef {object} Reader
 * @property {Area} area
 * @property {number} columns
 * @property {(column: number) => number} rows
 * @property {number} up The step in rows that the up arrow makes.
 * @property {(x: number, y: number) => Place} placeAt
 * @property {(place: Place) => {mark: Area, lines: (Node | string)[][]} | undefined} read
 */

/**
 * @param {HTMLElement} figure
 * @returns {Reader}
 */
function curvesReader(figure) {
  const { area, unit, columns, series, notes } = curvesOf(figure);
  const keys = all(legendScope(figure), ".legend li", HTMLElement);
  /** @param {number} column */
  const ranked = (column) =>
    series.filter(([, values]) => values[column].length).sort(([, a], [, b]) => a[column][0] - b[column][0]);
  return {
    area,
    columns: columns.length,
    rows: (column) => Math.max(1, ranked(column).length - LISTED + 1),
    up: -1,
    placeAt(x) {
      const distances = columns.map(([position]) => Math.abs(position - x));
      return { column: distances.indexOf(Math.min(...distances)), row: 0 };
    },
    read({ column, row }) {
      const [position, label] = columns[column];
      const { leader, note } = notes[column] ?? {};
      const listed = ranked(column).slice(row);
      const lines = listed.slice(0, LISTED).map(([name, values]) => {
        const value = document.createElement(name === leader ? "strong" : "span");
        value.textContent = format(values[column], unit);
        return [keys.find((key) => key.dataset.name === name)?.firstChild?.cloneNode(true) ?? name, value];
      });
      const rest = listed.length > LISTED ? [[`and ${listed.length - LISTED} more`]] : [];
      const mark = { ...area, left: position, right: position };
      return { mark, lines: [[label], ...lines, ...rest, ...(note ? [[note]] : [])] };
    },
  };
}

/**
 * @param {HTMLElement} figure
 * @returns {Promise<Reader>}
 */
async function cellsReader(figure) {
  /** @type {Area} */
  const area = JSON.parse(figure.dataset.area ?? "");
  const packed = figure.closest("[data-cells]")?.getAttribute("data-cells") ?? "";
  const rows = /** @type {string[][][]} */ (await unpack(packed));
  const width = (area.right - area.left) / rows[0].length;
  const height = (area.bottom - area.top) / rows.length;
  return {
    area,
    columns: rows[0].length,
    rows: () => rows.length,
    up: 1,
    placeAt: (x, y) => ({ column: Math.floor((x - area.left) / width), row: Math.floor((area.bottom - y) / height) }),
    read({ column, row }) {
      const [left, bottom] = [area.left + column * width, area.bottom - row * height];
      const mark = { left, bottom, right: left + width, top: bottom - height };
      return rows[row]?.[column] && { mark, lines: rows[row][column].map((line) => [line]) };
    },
  };
}

/**
 * What each key adds to the column, and how many rows it moves up.
 * @type {Record<string, [number, number] | undefined>}
 */
const MOVES = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
  PageUp: [0, 10],
  PageDown: [0, -10],
  Home: [-Infinity, 0],
  End: [Infinity, 0],
};

/**
 * Where the keyboard has got to in each plot.
 * @type {WeakMap<Element, Place>}
 */
const places = new WeakMap();

/**
 * Reads out the part of a plot that is under the pointer, or that the keyboard has moved to.
 * @param {HTMLElement} figure
 * @param {Event} event
 */
async function readPlot(figure, event) {
  const reader = figure.dataset.curves ? curvesReader(figure) : await cellsReader(figure);
  const { left, top, width } = all(figure, ".plot > svg", Element)[0].getBoundingClientRect();
  const scale = width / WIDTH;
  let place = places.get(figure) ?? { column: 0, row: 0 };
  if (event instanceof PointerEvent) {
    place = reader.placeAt((event.clientX - left) / scale, (event.clientY - top) / scale);
  } else if (event instanceof KeyboardEvent) {
    const [right, up] = MOVES[event.key] ?? [0, 0];
    const column = Math.max(0, Math.min(place.column + right, reader.columns - 1));
    place = { column, row: Math.max(0, Math.min(place.row + up * reader.up, reader.rows(column) - 1)) };
    places.set(figure, place);
  }
  const { mark, lines } = reader.read(place) ?? {};
  if (!mark || !lines || event !== latest) return;
  overlay(figure, reader.area, { class: "pointer", d: outline(mark) });
  if (event instanceof PointerEvent) return showTip(event, lines);
  const y = figure.dataset.curves ? mark.top : mark.bottom;
  showTip({ clientX: left + mark.right * scale, clientY: top + y * scale }, lines);
  spoken.textContent = tip.innerText;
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

/**
 * Answers the pointer or the keyboard with a readout or a traced curve.
 * @param {Event} event
 */
function inspect(event, target = event.target) {
  if (!(target instanceof Element)) return;
  // A click focuses the plot too, and the readout then stays with the pointer.
  if (event.type === "focusin" && !target.matches(":focus-visible")) return;
  clear();
  latest = event;
  const key = target.closest(".legend li");
  const figure = target.closest(".plot[tabindex]")?.closest("figure");
  if (key instanceof HTMLElement) trace(key);
  if (figure) readPlot(figure, event);
}

document.documentElement.classList.add("scripted");
all(document, ".tabs", HTMLElement).forEach(setUpTabs);
all(document, ".picker", HTMLElement).forEach(setUpPicker);
all(document, "details", HTMLDetailsElement).forEach(setUpDetails);
all(document, "#theme", HTMLElement).forEach(setUpTheme);
for (const button of all(document, "[data-download]", HTMLElement)) {
  button.addEventListener("click", () => download(button));
}
restoreView();
addEventListener("hashchange", restoreView);
["pointermove", "pointerdown", "focusin"].forEach((name) => addEventListener(name, inspect));
addEventListener("keydown", (event) => {
  keyHeld = event.repeat;
  const plain = !(event.altKey || event.ctrlKey || event.metaKey);
  if (event.key === "Escape") clear();
  if (plain && MOVES[event.key] && event.target instanceof Element && event.target.matches(".plot")) {
    event.preventDefault();
    inspect(event);
  }
});
addEventListener("keyup", () => {
  keyHeld = false;
  saveView();
});
// Focusing a plot may scroll the page, and the readout must move with it.
addEventListener("scroll", (event) => {
  const byKeyboard = !tip.hidden && !(latest instanceof PointerEvent);
  if (byKeyboard) inspect(event, document.activeElement);
});
addEventListener("wheel", clear);
addEventListener("pointercancel", clear);
addEventListener("focusout", () => latest instanceof PointerEvent || clear());
addEventListener("beforeprint", () => {
  clear();
  all(document, "details", HTMLDetailsElement).forEach((details) => (details.open = true));
});
