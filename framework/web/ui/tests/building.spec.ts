import { expect, type Page } from "@playwright/test";
import { card, inspector, logIn, press, saved, submit, test, visit } from "./fixtures";

async function addProcessor(page: Page, search: string, type: string) {
  await press(page, "Add processor");
  await page.getByLabel("Search types").fill(search);
  await page.getByLabel("Search types").press("Enter");
  await expect(inspector(page).getByRole("heading", { name: type })).toBeVisible();
  await press(inspector(page), "Configure");
}

test("a flow is built on an empty canvas, swaps at its budget, and its lineage is followed", async ({
  page,
  node,
}) => {
  await logIn(page, node);
  await expect(page.getByText("This group is empty")).toBeVisible();

  await addProcessor(page, "generatef", "GenerateFlowFile");
  await page.getByLabel("Batch Size").fill("1500");
  await page.getByLabel("Custom Text").fill("hello");
  await page.getByLabel("Name of a new property").fill("ballast");
  await press(page, "Add property");
  await page.getByLabel("ballast", { exact: true }).fill("x".repeat(2000));
  await page.getByLabel("Run Schedule").fill("1 hour");
  await submit(page, "Apply");
  await addProcessor(page, "updateatt", "UpdateAttribute");
  await page.getByLabel("Name of a new property").fill("stage");
  await page.keyboard.press("Enter");
  await page.getByLabel("stage", { exact: true }).fill("stamped");
  await page.getByLabel("Terminate success").check();
  await submit(page, "Apply");

  const [source, sink] = [card(page, "GenerateFlowFile"), card(page, "UpdateAttribute")];
  const queue = card(page, "GenerateFlowFile → UpdateAttribute");
  const budget = page.getByLabel("Metadata Heap Swap Budget");
  await test.step("Create Connection", async () => {
    await source.getByTitle("Drag to connect").hover();
    await page.mouse.down();
    await sink.hover({ position: { x: 40, y: 40 } });
    await sink.hover();
    await page.mouse.up();
    await expect(page.getByRole("dialog", { name: "Create Connection" })).toBeVisible();
    await expect(budget).toHaveAccessibleDescription(/Inherits 10 MB from the node's settings/);
    await budget.fill("2");
    await expect(budget).toHaveAccessibleDescription(/Add a unit/);
    await budget.fill("2 MB");
    await submit(page, "Add");
    await expect(queue).toContainText("Heap 0 B/2 MB");
  });

  await test.step("Edit Connection", async () => {
    await queue.dblclick();
    await expect(budget).toHaveValue("2 MB");
    await budget.fill("64 kb");
    await page.getByLabel("OldestFlowFileFirstPrioritizer").check();
    await submit(page, "Apply");
    const yaml = await saved(page, page, "Export YAML");
    expect(yaml).toContain("metadataHeapSwapBudget: 64 KB");
    expect(yaml).toContain("OldestFlowFileFirstPrioritizer");
    expect(yaml, "what was not touched stays inherited").not.toContain("backPressure");
  });

  await test.step("the queue swaps", async () => {
    await source.click({ button: "right" });
    await page.getByRole("menuitem", { name: "Run once" }).click();
    await expect(queue).toContainText("1,500 queued");
    await expect(queue).toContainText(/[5-9]\d% swapped/);
    await queue.click();
    await press(inspector(page), "List queue");
    await expect(
      page.getByRole("region", { name: "Heaviest attributes" }).getByRole("listitem").first(),
    ).toContainText("ballast");
    await press(page, "Next page");
    await expect(page.getByLabel("Select position 200")).toBeVisible();
  });

  await test.step("lineage and replay", async () => {
    await visit(page, "Flow");
    await sink.click();
    await press(inspector(page), "Start");
    await expect(sink).toContainText("1.5K");
    await expect(queue).toContainText(/(?<![\d,])0 queued/);
    await press(inspector(page), "Provenance");
    const lineage = page.getByRole("link", { name: "Lineage" }).first();
    await expect(async () => {
      await press(page, "Search");
      await expect(lineage).toBeVisible({ timeout: 2000 });
    }).toPass();
    await lineage.click();
    await expect(page.getByRole("button", { name: /^CREATE/ })).toBeVisible();
    await page.getByRole("button", { name: /^ATTRIBUTES_MODIFIED/ }).click();
    await expect(inspector(page).getByRole("insertion")).toHaveText("stamped");
    expect(await saved(page, inspector(page), "Download")).toBe("hello");
    await press(inspector(page), "Replay");
    await submit(page, "Replay");
    await expect(page.getByRole("button", { name: /^REPLAY/ })).toBeVisible();
  });
});
