// Makes reports with the real binary, and opens them in Chromium.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { after } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const LAPTOP = { width: 1280, height: 800 };
export const PHONE = { width: 375, height: 720 };

const built = fileURLToPath(new URL("../../target/debug/colltune", import.meta.url));
const colltune = resolve(process.env.COLLTUNE ?? built);
const scratch = mkdtempSync(join(tmpdir(), "colltune-browser-"));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim(),
  args: ["--disable-gpu", "--disable-quic"],
});
after(async () => {
  await browser.close();
  rmSync(scratch, { recursive: true });
});

/** Writes a file under the scratch folder, and returns its path. */
export function write(name, content) {
  const path = join(scratch, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

/** A timings file of `time(algorithm's index, procs, bytes)`, which leaves a gap where it gives nothing. */
export function timings(name, { collectives = ["bcast"], algorithms, procs, sizes, time }) {
  const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
  const lines = ["collective,algorithm,procs,bytes,time_us"];
  for (const collective of collectives)
    for (const [index, algorithm] of algorithms.entries())
      for (const count of procs)
        for (const bytes of sizes)
          for (const micros of [time(index, count, bytes) ?? []].flat())
            lines.push([quoted(collective), quoted(algorithm), count, bytes, micros.toFixed(4)].join());
  return write(name, lines.join("\n") + "\n");
}

/** Runs `colltune` with `--out` a fresh folder, and returns the page's path. */
export function pageOf(...command) {
  const out = join(mkdtempSync(join(scratch, "out-")), "out");
  const { status, stderr } = spawnSync(colltune, [...command, "--out", out], { timeout: 300_000 });
  // 3 says that `tune` found no gain.
  assert.ok(status === 0 || (status === 3 && command[0] === "tune"), `status ${status}: ${stderr}`);
  return join(out, "report.html");
}

/** Hands the page to `use`, then fails if it logged an error or asked for anything but itself. */
export async function visit(path, options, use) {
  const context = await browser.newContext({ viewport: LAPTOP, ...options });
  const page = await context.newPage();
  const url = pathToFileURL(path).href;
  const faults = [];
  page.on("console", (message) => faults.push(`console: ${message.text()}`));
  page.on("pageerror", (error) => faults.push(`script: ${error}`));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => request.url().split("#")[0] === url || faults.push(`request: ${request.url()}`));
  await page.goto(url);
  await use(page);
  await context.close();
  assert.deepEqual(faults, []);
}

/** Fails on a clipped or overlapping label, an empty plot or a page wider than the window. */
export async function assertTidy(page) {
  const faults = await page.evaluate(() => {
    const faults = [];
    const hidden = [...document.querySelectorAll(".panel[hidden]")];
    hidden.forEach((panel) => (panel.hidden = false));
    if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
    for (const box of document.querySelectorAll(".scroll")) {
      if (box.scrollWidth > box.clientWidth) faults.push(`a table is cut off: ${box.textContent.slice(0, 60)}`);
    }
    for (const plot of document.querySelectorAll(".plot > svg")) {
      const title = plot.parentElement.ariaLabel;
      const frame = plot.getBoundingClientRect();
      const labels = [...plot.querySelectorAll("text")].filter((label) => label.textContent.trim());
      const boxes = labels.map((label) => label.getBoundingClientRect());
      boxes.forEach((a, index) => {
        const text = labels[index].textContent.trim();
        // A text's box is a little taller than its letters.
        const slack = 0.15 * Math.min(a.width, a.height);
        const outside = Math.max(frame.left - a.left, a.right - frame.right, frame.top - a.top, a.bottom - frame.bottom);
        if (outside > slack) faults.push(`${title}: "${text}" is clipped`);
        const touches = (b) => a.left < b.right && b.left < a.right && a.top + slack < b.bottom && b.top + slack < a.bottom;
        if (boxes.slice(0, index).some(touches)) faults.push(`${title}: "${text}" overlaps another label`);
      });
      if (!plot.querySelector("polygon, circle, rect:not([fill='#FFFFFF'])")) faults.push(`${title}: no data`);
    }
    hidden.forEach((panel) => (panel.hidden = true));
    return faults;
  });
  assert.equal(faults.join("\n"), "");
}

/** Checks a page at both widths, with its pickers as they start and at `stops` other places. */
export async function assertTidyThroughout(path, stops = 2) {
  await visit(path, {}, async (page) => {
    await assertTidy(page);
    await page.setViewportSize(PHONE);
    await assertTidy(page);
    for (let stop = 0; stop < stops; stop++) {
      await page.evaluate(async (share) => {
        for (const select of document.querySelectorAll(".picker select")) {
          const view = select.parentElement.nextElementSibling;
          const swapped = new Promise((done) => new MutationObserver(done).observe(view, { childList: true }));
          select.selectedIndex = Math.round(share * (select.length - 1));
          select.dispatchEvent(new Event("change"));
          await swapped;
        }
      }, stop / (stops - 1));
      await assertTidy(page);
    }
  });
}
