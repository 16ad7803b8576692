import { expect } from "@playwright/test";
import { backlog, card, inspector, logIn, press, saved, submit, test, visit } from "./fixtures";

test("a budget is cleared to the group's, another's change is not overwritten, and a version is restored", async ({
  page,
  node,
}) => {
  const flow = backlog(5);
  const connections = flow.connections.map((it) => ({ ...it, metadataHeapSwapBudget: "1 MB" }));
  await node.run({ ...flow, connections, defaultMetadataHeapSwapBudget: "3 MB" });
  await logIn(page, node);
  const [queue, budget] = [card(page, "Make → Park"), page.getByLabel("Metadata Heap Swap Budget")];
  await queue.dblclick();
  await budget.fill("1,5 MB");
  await expect(budget).toHaveAccessibleDescription(/Use a point/);
  await press(page, "Clear");
  await expect(budget).toHaveAccessibleDescription(/Inherits 3 MB from the group “Backlog”/);

  const { revision } = JSON.parse(await node.call("GET", "/connections/queue")) as { revision: object };
  await node.call("PUT", "/connections/queue", { revision, component: { name: "Theirs" } });
  await press(page, "Apply");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("Someone else has changed this");
  await press(page, "Load their version");
  await expect(page.getByLabel("Name", { exact: true })).toHaveValue("Theirs");
  await press(page, "Clear");
  await submit(page, "Apply");
  await expect(queue).toContainText("/3 MB");
  expect(await saved(page, page, "Export YAML")).not.toContain(" metadataHeapSwapBudget");

  await visit(page, "Versions");
  await expect(page.getByRole("row").nth(1)).toContainText("operator");
  await press(page.getByRole("row").nth(2), "Roll back");
  await expect(page.getByRole("dialog")).toContainText("1 MB");
  await submit(page, "Roll back");
  await visit(page, "Flow");
  await expect(queue).toContainText("/1 MB");
});

test("a running processor is given a parameter, by keyboard, and runs on", async ({ page, node }) => {
  await node.run(backlog(5));
  await logIn(page, node);
  await visit(page, "Parameters");
  await press(page, "Add context");
  await page.getByLabel("Name").fill("Site");
  await submit(page, "Add");
  await press(page, "Add parameter");
  await page.getByLabel("Name").fill("greeting");
  await page.getByLabel("Value").fill("good day");
  await submit(page, "Add");
  await visit(page, "Flow");
  await press(inspector(page), "Configure");
  await page.getByLabel("Parameter Context").selectOption("Site");
  await submit(page, "Apply");

  await expect(card(page, "Make").getByRole("img", { name: "Running" })).toBeVisible();
  await card(page, "Make").press("Enter");
  await expect(inspector(page).getByRole("heading", { name: "Make" })).toBeVisible();
  await card(page, "Make").press("Enter");
  await page.getByLabel("Custom Text").fill("#{greeting}");
  await submit(page, "Apply and restart");
  expect(await node.call("GET", "/processors/make")).toContain('"state":"RUNNING"');
  await visit(page, "Parameters");
  await expect(page.getByRole("row", { name: "greeting" }).getByRole("link")).toHaveText("Make");
});

test("an imported file is laid out, keeps its places once one is moved, and is connected to by its port", async ({
  page,
  node,
}) => {
  const yaml = `flowContents:
  name: Imported
  inputPorts: [{name: Entry}]
  processors: [{name: Log, type: LogAttribute, autoTerminatedRelationships: [success]}]
  connections: [{source: Entry, destination: Log}]`;
  await logIn(page, node);
  await press(page, "Add funnel");
  await expect(card(page, "Funnel")).toBeVisible();
  await press(page, "Import");
  await page
    .getByLabel("File")
    .setInputFiles({ name: "flow.yaml", mimeType: "text/yaml", buffer: Buffer.from(yaml) });
  await submit(page, "Import");
  await expect(card(page, "Log")).toBeInViewport();
  const top = async (name: string) => (await card(page, name).boundingBox())?.y ?? NaN;
  expect(await top("Entry → Log")).toBeGreaterThan(await top("Entry"));
  expect(await top("Log")).toBeGreaterThan(await top("Entry → Log"));

  const positions = async () => (await node.call("GET", "/flow/definition")).match(/position:/g)?.length ?? 0;
  const before = await positions();
  await card(page, "Log").click();
  await card(page, "Log").press("ArrowDown");
  await expect.poll(positions).toBe(before + 2);

  await page.getByRole("navigation", { name: "Groups" }).getByRole("link").first().click();
  await card(page, "Funnel").click();
  await press(inspector(page), "Connect to…");
  await page.getByLabel("To", { exact: true }).selectOption("Imported / Entry");
  await submit(page, "Add");
  await expect(card(page, "Funnel → Entry")).toContainText("to Entry");
  await card(page, "Imported").click();
  await card(page, "Imported").press("Delete");
  await expect(page.getByRole("dialog")).toContainText("Delete “Imported”, with 1 connection?");
  await submit(page, "Delete");
  await expect(card(page, "Imported")).toBeHidden();
});
