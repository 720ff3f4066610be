// Holds what a page says about leaders and crossovers against the timings file, which it reads itself.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { visit } from "./harness.js";

const unpack = (packed) => JSON.parse(gunzipSync(Buffer.from(packed, "base64")));
const json = (path) => JSON.parse(readFileSync(path, "utf8"));
const changesOf = (names) => names.flatMap((name, index) => (index && name !== names[index - 1] ? [[names[index - 1], name]] : []));

/** Each candidate's median time, by `collective procs bytes`. */
function medians(file) {
  const fields = (line) => [...`${line},`.matchAll(/(?:"((?:[^"]|"")*)"|([^,]*)),/g)].map((match) => match[1] ?? match[2]);
  const [header, ...lines] = readFileSync(file, "utf8").trim().split(/\r?\n/).map(fields);
  const cells = new Map();
  for (const line of lines) {
    const row = Object.fromEntries(header.map((name, index) => [name, line[index]]));
    if ((row.status ?? "ok") !== "ok") continue;
    const key = `${row.collective} ${row.procs} ${row.bytes}`;
    const name = row.algorithm + (row.parameters ? ` (${row.parameters})` : "");
    if (!cells.has(key)) cells.set(key, {});
    (cells.get(key)[name] ??= []).push(Number(row.time_us));
  }
  for (const cell of cells.values())
    for (const [name, times] of Object.entries(cell)) {
      times.sort((a, b) => a - b);
      cell[name] = (times[times.length >> 1] + times[(times.length - 1) >> 1]) / 2;
    }
  return cells;
}

/** Runs in the page: what each view of each picker, and each decision map, really draws. */
async function drawn() {
  const blocks = (figure) =>
    [...figure.querySelectorAll(".plot rect")].map((rect) => {
      const [x, y, width, height] = ["x", "y", "width", "height"].map((name) => rect.getAttribute(name) / 2);
      return { x, y, width, height, fill: rect.getAttribute("fill") };
    });
  const colours = (scope) => {
    const colour = (key) => key.querySelector("rect")?.getAttribute("fill") ?? key.querySelector("path").getAttribute("stroke");
    return Object.fromEntries([...scope.querySelectorAll(".legend li")].map((key) => [key.dataset.name, colour(key)]));
  };
  const lines = [];
  for (const view of document.querySelectorAll(".view")) {
    const views = [];
    for (const packed of view.previousElementSibling.dataset.packed?.split(" ") ?? []) {
      const gzip = new Blob([Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0))]);
      views.push(...(await new Response(gzip.stream().pipeThrough(new DecompressionStream("gzip"))).json()));
    }
    for (const html of views.length ? views : [view.innerHTML]) {
      const root = new DOMParser().parseFromString(html, "text/html");
      const list = [...root.querySelectorAll(".crossovers tbody tr")].map((row) => [...row.children].map((cell) => cell.textContent));
      for (const figure of root.querySelectorAll("[data-curves]")) {
        const { area, columns, notes } = JSON.parse(figure.dataset.curves);
        const strip = blocks(figure).filter(({ y }) => Math.abs(y - (area.top - 20)) < 1);
        const [kind, title] = [figure.dataset.kind, figure.querySelector(".plot").ariaLabel];
        lines.push({ kind, title, columns, notes, strip, list, colours: colours(root) });
      }
    }
  }
  const maps = [...document.querySelectorAll("[data-kind=decision-map]")].map((figure) => ({
    title: figure.querySelector(".plot").ariaLabel,
    area: JSON.parse(figure.dataset.area),
    cells: figure.closest("[data-cells]").dataset.cells,
    tiles: blocks(figure).filter(({ fill }) => fill !== "#FFFFFF"),
    colours: colours(figure),
  }));
  return JSON.stringify({ lines, maps });
}

/** Checks the strips, readouts, lists, maps and crossover files of a page on one run. Returns the crossovers. */
export async function assertTrueToTimings(path, file) {
  const cells = medians(file);
  let lines, maps;
  await visit(path, {}, async (page) => ({ lines, maps } = JSON.parse(await page.evaluate(drawn))));
  const { crossovers } = json(join(path, "../crossovers.json"));

  const bytesOf = new Map();
  const bySize = new Map();
  let [contested, led, listed] = [0, 0, 0];
  lines.sort((a, b) => b.kind.endsWith("size") - a.kind.endsWith("size"));
  for (const { kind, title, columns, notes, strip, list, colours } of lines) {
    const [, collective, label] = title.match(/^(\w+): [^,]+, ([^,]+)/);
    let keys = columns.map(([, procs]) => `${collective} ${parseInt(procs)} ${bytesOf.get(label)}`);
    if (kind.endsWith("size")) {
      const bytes = (key) => Number(key.split(" ")[2]);
      keys = [...cells.keys()].filter((key) => key.startsWith(`${collective} ${parseInt(label)} `));
      keys.sort((a, b) => bytes(a) - bytes(b));
      assert.equal(keys.length, columns.length, title);
      keys.forEach((key, column) => bytesOf.set(columns[column][1], bytes(key)));
      keys.forEach((key, column) => bySize.set(key, notes[column]?.leader));
    }
    keys.forEach((key, column) => {
      const [cell, { leader, note } = {}] = [cells.get(key), notes[column]];
      const times = Object.values(cell);
      if (times.length < 2) return assert.ok(!leader, `${key}: ${leader} leads without a rival`);
      contested++;
      if (!leader) return assert.ok(!(note.match(/^No winner: (.*) was not timed/)?.[1] in cell), `${key}: ${note}`);
      led++;
      const slowdown = cell[leader] / Math.min(...times);
      assert.ok(slowdown <= 1.2, `${title}: at ${key}, ${leader} is ${slowdown} times the fastest`);
      assert.ok(slowdown === 1 || note.includes("within noise"), `${key}: a tie is not called one`);
      const other = bySize.get(key);
      assert.ok(!other || other === leader || note.includes("within noise"), `${key}: ${other} or ${leader}`);
      const at = columns[column][0];
      const over = strip.filter(({ x, width }) => x - 1 <= at && at <= x + width + 1);
      assert.ok(over.some(({ fill }) => fill === colours[leader]), `${title}: the strip does not show ${leader} at ${key}`);
    });
    assert.deepEqual(list.map((row) => row.slice(2)), changesOf(notes.map(({ leader }) => leader).filter(Boolean)), title);
    if (kind.startsWith("time")) listed += list.filter(([at]) => at.startsWith("≈")).length;
  }
  assert.ok(led > 0.8 * contested, `only ${led} of ${contested} cells have a leader`);

  assert.equal(listed, crossovers.length);
  for (const { collective, procs, bytes, from, to, at, low, high } of crossovers) {
    const cell = (count) => cells.get(`${collective} ${procs ?? count} ${bytes ?? count}`);
    const fault = `${collective}, ${procs ?? bytes}: ${from} to ${to} at ${at}`;
    assert.ok(low <= at && at <= high && cell(low)[from] < cell(low)[to] && cell(high)[to] < cell(high)[from], fault);
  }

  for (const { title, area, cells: packed, tiles, colours } of maps) {
    const rows = unpack(packed);
    rows.forEach((row, rowIndex) => {
      const y = area.bottom - ((rowIndex + 0.5) * (area.bottom - area.top)) / rows.length;
      const inRow = tiles.filter((tile) => tile.y <= y && y <= tile.y + tile.height);
      const pattern = row.map(([place, second], column) => {
        const x = area.left + ((column + 0.5) * (area.right - area.left)) / row.length;
        const fill = inRow.find((tile) => tile.x <= x && x <= tile.x + tile.width)?.fill;
        const key = `${title.split(":")[0]} ${parseInt(place)} ${bytesOf.get(place.split(", ")[1])}`;
        const winner = second.match(/^Winner: (.*), [^,]*$/)?.[1];
        if (bySize.has(key)) assert.equal(winner, bySize.get(key) ?? undefined, `${key}: the map and the strip differ`);
        if (winner) assert.equal(fill, colours[winner], `${key}: the map's colour is not ${winner}'s`);
        return fill ? "#" : second.startsWith("No winner") ? "?" : " ";
      });
      assert.doesNotMatch(pattern.join(""), /# +#/, `${title}: a blank stripe`);
    });
  }

  const verification = join(file, "../verify.json");
  const { faults, cells: fresh } = existsSync(verification) ? json(verification) : { faults: [], cells: [] };
  for (const { collective, procs, bytes, algorithm } of faults.length ? [] : fresh) {
    if (algorithm === "default") continue;
    assert.notEqual(bySize.get(`${collective} ${procs} ${bytes}`), "default", `${collective} ${procs} ${bytes} has a verified rule`);
  }
  return crossovers;
}
