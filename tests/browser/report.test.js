// The report as a reader meets it. Needs a built colltune and Chromium.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { assertTidyThroughout, pageOf, timings, visit } from "./harness.js";
import { assertTrueToTimings } from "./leaders.js";

const powers = (count) => Array.from({ length: count }, (_, power) => 2 ** power);

/** At 4 processes `tree` and `ring` cross at 4 KiB, and the default is always slower than both. */
const crossing = {
  collectives: ["bcast", "reduce"],
  algorithms: ["tree", "ring", "default"],
  procs: [4, 8, 16],
  sizes: powers(21),
  time: (index, procs, bytes) =>
    [1 + (3 * bytes) / 4096, (3 * procs) / 4 + bytes / 4096, procs + bytes / 1024][index],
};
const usual = pageOf("report", timings("usual.csv", crossing));
const shown = (page, kind) => page.locator(`figure[data-kind=${kind}]:visible`);

test("the reader picks the collective, the process count and the size", () =>
  visit(usual, {}, async (page) => {
    const caption = (kind, text) => shown(page, kind).getByText(text, { exact: true }).waitFor();
    await caption("time-by-size", "bcast: time, 16 processes");
    await page.getByRole("button", { name: "reduce" }).click();
    await page.getByRole("combobox", { name: "Processes" }).selectOption("4 processes");
    await caption("time-by-size", "reduce: time, 4 processes");
    const crossovers = await page.locator(".crossovers:visible tbody").first().innerText();
    assert.match(crossovers, /^≈ 4 KiB\s+2 KiB to 8 KiB\s+tree\s+ring\s*$/);
    await page.getByRole("slider", { name: "Message size" }).press("End");
    await caption("time-by-procs", "reduce: time, 1 MiB");
  }));

test("the pointer reads values from curves and maps, and a name picks out its curve", () =>
  visit(usual, {}, async (page) => {
    const read = async (kind, x, y) => {
      const plot = shown(page, kind).locator(".plot");
      const { width, height } = await plot.boundingBox();
      await plot.hover({ position: { x: x * width, y: y * height } });
      await page.locator("#tip:visible").waitFor();
      return (await page.locator("#tip").innerText()).replace(/\s+/g, " ");
    };
    assert.equal(await read("time-by-size", 0.95, 0.5), "1 MiB ring 268 µs tree 769 µs default 1.04 ms");
    assert.match(await read("decision-map", 0.93, 0.12), /^16 processes, 1 MiB Winner: ring, 268 µs .* 3.88×$/);
    await page.locator(".legend:visible").first().getByText("ring").hover();
    assert.equal(await page.locator(".trace").count(), 2);
    assert.ok(await page.locator("#tip").isHidden());
  }));

test("the keyboard reaches every value of the curves and the maps", async () => {
  const many = Array.from({ length: 14 }, (_, index) => `a${index}`);
  const crowded = pageOf("report", timings("many.csv", { ...crossing, algorithms: many, time: (index) => 2 ** index }));
  const reader = (page) => async (key, text) => {
    await page.keyboard.press(key);
    await page.locator("#tip:visible", { hasText: text }).waitFor();
  };
  await visit(usual, {}, async (page) => {
    const press = reader(page);
    await page.getByRole("slider", { name: "Processes" }).focus();
    await press("Tab", /^1 Btree1 µs/);
    await press("ArrowRight", /^2 B/);
    await press("End", /^1 MiBring268 µstree769 µsdefault1.04 ms$/);
    assert.match(await page.getByRole("status").textContent(), /^1 MiB\s+ring\s+268 µs/);
    await page.keyboard.press("Escape");
    assert.ok(await page.locator("#tip").isHidden());

    await shown(page, "relative-by-procs").locator("xpath=../..").locator(".legend li").last().focus();
    await press("Tab", /^4 processes, 1 BWinner: tree/);
    await press("ArrowUp", /^8 processes, 1 B/);
    await press("End", /^8 processes, 1 MiBWinner: ring, 262 µs/);
    const box = await page.locator("#tip").boundingBox();
    assert.ok(box.y >= 0 && box.y + box.height <= page.viewportSize().height);
  });
  await visit(crowded, {}, async (page) => {
    const press = reader(page);
    await page.getByRole("slider", { name: "Processes" }).focus();
    await press("Tab", /and 2 more$/);
    await press("PageDown", /a138.19 ms$/);
  });
});

test("a reload keeps the run, the collective, the pickers and the theme", async () => {
  const path = pageOf("report", timings("old.csv", crossing), timings("new.csv", crossing));
  await visit(path, { colorScheme: "light" }, async (page) => {
    await page.getByRole("button", { name: "new" }).click();
    await page.getByRole("button", { name: "reduce" }).click();
    await page.getByRole("combobox", { name: "Processes" }).selectOption("4 processes");
    await page.getByRole("slider", { name: "Message size" }).press("End");
    await page.getByRole("button", { name: "Light / dark" }).click();
    await page.reload();
    await shown(page, "time-by-size").getByText("reduce: time, 4 processes").waitFor();
    await shown(page, "time-by-procs").getByText("reduce: time, 1 MiB").waitFor();
    assert.deepEqual(await page.locator("[aria-current=true]:visible").allTextContents(), ["new", "reduce"]);
    assert.equal(await page.locator("html").getAttribute("data-theme"), "dark");
    await page.getByRole("button", { name: "old" }).click();
    await shown(page, "time-by-size").getByText("bcast: time, 16 processes").waitFor();

    await page.evaluate(() => (location.hash = "run=gone&theme=<b>"));
    await shown(page, "overlay").waitFor();
  });
});

test("the page follows the system's theme, switches it, and prints every collective in black on white", () =>
  visit(usual, { colorScheme: "dark" }, async (page) => {
    const paper = () => page.locator(".plot rect").first().evaluate((rect) => getComputedStyle(rect).fill);
    assert.equal(await paper(), "rgb(26, 31, 39)");
    await page.emulateMedia({ media: "print" });
    assert.equal(await paper(), "rgb(255, 255, 255)");
    assert.equal(await shown(page, "decision-map").count(), 2);
    await page.emulateMedia({ media: "screen" });
    await page.getByRole("button", { name: "Light / dark" }).click();
    assert.equal(await paper(), "rgb(255, 255, 255)");
  }));

test("the page alone yields the crossovers' file", () =>
  visit(usual, {}, async (page) => {
    const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "CSV" }).click()]);
    assert.equal(readFileSync(await download.path(), "utf8"), readFileSync(join(usual, "../crossovers.csv"), "utf8"));
  }));

test("without its script the page shows every collective and no control", () =>
  visit(usual, { javaScriptEnabled: false }, async (page) => {
    assert.equal(await shown(page, "time-by-size").count(), 2);
    assert.equal(await page.locator("button:visible, select:visible").count(), 0);
  }));

test("markup in names stays text, in unpacked views and readouts too", async () => {
  const name = `</script><img src=x onerror="alert('1')">`;
  const file = timings("<b>.csv", { ...crossing, collectives: [name], algorithms: [name, "ring", "default"] });
  await visit(pageOf("report", file), {}, async (page) => {
    await page.getByRole("combobox", { name: "Processes" }).selectOption("4 processes");
    await shown(page, "time-by-size").getByText("time, 4 processes").waitFor();
    for (const kind of ["time-by-size", "decision-map"]) {
      await shown(page, kind).locator(".plot").hover();
      await page.locator("#tip").getByText(name).first().waitFor();
    }
    assert.equal(await page.locator("img, b").count(), 0);
  });
});

test("a comparison leads to each run's own report", async () => {
  const slower = { ...crossing, time: (...cell) => 2 * crossing.time(...cell) };
  const path = pageOf("report", timings("ethernet.csv", slower), timings("rdma.csv", crossing));
  await visit(path, {}, async (page) => {
    assert.match(await page.locator(".verdict:visible").innerText(), /2\.00×\s+speed-up of rdma over ethernet/);
    await page.getByRole("button", { name: "rdma" }).click();
    await shown(page, "decision-map").waitFor();
    assert.equal(await shown(page, "overlay").count(), 0);
    await page.emulateMedia({ media: "print" });
    assert.deepEqual(await page.locator(".run-name:visible").allTextContents(), ["Comparison", "ethernet", "rdma"]);
    const breaks = (parts) => [...new Set(parts.map((part) => getComputedStyle(part).breakInside))];
    assert.deepEqual(await page.locator("figure, .figures > div").evaluateAll(breaks), ["avoid"]);
  });
  await assertTidyThroughout(path);
});

const awkward = {
  "one cell": { procs: [4], sizes: [8] },
  "one size of no bytes": { sizes: [0] },
  "one algorithm": { algorithms: ["tree"] },
  "no default": { algorithms: ["tree", "ring"] },
  "a grid with gaps": {
    sizes: [0, 3, 100, 1000, 1001, 123456, 2 ** 30],
    time: (index, procs, bytes) => ((index + procs + bytes) % 5 ? crossing.time(index, procs, bytes) : undefined),
  },
  "30 candidates with long names": {
    algorithms: Array.from({ length: 30 }, (_, index) => `scatter_then_recursive_doubling_allgather_${index}`),
    time: (index, procs, bytes) => [1, 1.02, 1.05].map((noise) => noise * (procs * 1.5 ** index + bytes / 1.1 ** index)),
  },
  "256 process counts": {
    collectives: ["bcast"],
    procs: Array.from({ length: 256 }, (_, index) => index + 1),
    time: (index, procs, bytes) => crossing.time(index, procs, bytes) * (1.5 + Math.sin(index * procs)),
  },
};
for (const [name, grid] of Object.entries(awkward)) {
  test(`no label is clipped or overlaps: ${name}`, () =>
    assertTidyThroughout(pageOf("report", timings(`${name}.csv`, { ...crossing, ...grid }))));
}

test("a live run's leaders and crossovers are true to its timings", async () => {
  const path = pageOf("tune", ..."--runtime builtin --transport tcp --procs 2 --collectives allreduce --sizes 8,4K,128K --force".split(" "));
  await assertTrueToTimings(path, join(path, "../timings.csv"));
});

const folder = process.env.COLLTUNE_TEST_TIMINGS;
const real = folder ? readdirSync(folder).filter((file) => file.endsWith(".csv") && file !== "optima.csv") : [];
test("real timings are at hand", { skip: !folder && "COLLTUNE_TEST_TIMINGS is not set" }, () => assert.ok(real.length));
for (const file of real) {
  test(`real timings give a tidy and true page under 5 MB: ${file}`, async () => {
    const path = pageOf("report", join(folder, file));
    assert.ok(statSync(path).size < 5e6);
    await assertTidyThroughout(path, process.env.COLLTUNE_TEST_FULL ? 64 : 2);
    const crossovers = await assertTrueToTimings(path, join(folder, file));
    if (file === "orfeo-epyc-core-openmpi.csv") {
      const last = crossovers.findLast(({ collective, bytes }) => collective === "bcast" && bytes === 2 ** 20);
      assert.deepEqual([last.from, last.to, Math.round(last.at)], ["chain", "default", 33]);
    }
  });
}
