import { expect } from "@playwright/test";
import { backlog, card, inspector, logIn, press, submit, test, traceNewest, visit } from "./fixtures";
import { MONITOR } from "./node";

test("what is stuck leads to its cause in another group, and its queue is searched and thinned", async ({
  page,
  node,
}) => {
  const { processors } = backlog(30, { tenant: "${nextInt():mod(3)}", "Batch Size": "1" });
  const queue = { backPressureObjectThreshold: 30 };
  const inner = {
    name: "Inner",
    processors: [...processors, { name: "Store", type: "LogAttribute", scheduledState: "DISABLED" }],
    connections: [{ source: "Make", destination: "Store", selectedRelationships: ["success"], ...queue }],
  };
  await node.run({ name: "Top", processGroups: [inner] });
  await logIn(page, node);
  await expect(card(page, "Inner")).toContainText("holding up the flow");
  await page.getByRole("link", { name: "1 full queue" }).click();
  await expect(page.getByText(/the cause is .*Store, which is disabled/)).toBeVisible();
  await expect(page.getByRole("img", { name: "The journal's size over time" })).toBeVisible();
  await expect(page.getByRole("region", { name: "Memory by queue" })).toContainText("Make → Store");
  await page.getByRole("link", { name: /Go to .*Store/ }).click();
  await expect(inspector(page).getByRole("heading", { name: "Store" })).toBeVisible();
  await card(page, "Make").click();
  await press(inspector(page), "Stop");
  await expect(card(page, "Make").getByRole("img", { name: "Stopped" })).toBeVisible();

  await visit(page, "Queues");
  await page.getByRole("link", { name: "Store" }).click();
  await page.getByLabel("Attribute", { exact: true }).fill("tenant");
  await page.getByLabel("Value").fill("1");
  await press(page, "Search the whole queue");
  await expect(page.getByLabel("Select position")).toHaveCount(10);
  await page.getByLabel("Select position").first().check();
  await press(page, "Drop 1 selected");
  await submit(page, "Drop");
  await expect(page.getByLabel("Select position")).toHaveCount(9);
  await press(page, "Drop all that match");
  await submit(page, "Drop");
  await expect(page.getByText("Dropped 9 FlowFiles.")).toBeVisible();
  await press(page, "tenant = 1");
  await expect(page.getByLabel("Select position")).toHaveCount(20);
});

test("the orphans of a removed connection raise an alert, and are requeued", async ({ page, node }) => {
  const flow = backlog(5);
  await node.run(flow);
  await logIn(page, node);
  await expect(card(page, "Make → Park")).toContainText("5 queued");
  const flowContents = { ...flow, connections: flow.connections.map((it) => ({ ...it, identifier: "new" })) };
  await node.call("PUT", "/flow/definition?allowOrphans=true", { flowContents });
  await expect(page.getByRole("link", { name: "1 alert" })).toBeVisible();
  await visit(page, "Queues");
  await page.getByRole("row", { name: "Orphans" }).getByRole("link").click();
  await press(page, "Requeue all");
  await page.getByLabel("To", { exact: true }).selectOption("new");
  await submit(page, "Requeue");
  await expect(page.getByText("Requeued 5 FlowFiles.")).toBeVisible();
  await expect(page.getByText("Nothing is queued here any more")).toBeVisible();
});

test("names, attributes and content that hold markup show as text", async ({ page, node }) => {
  const markup = (word: string) => `<img src=x onerror="document.title='${word}'"><script>${word}()</script>`;
  const [name, key, value, content, label] = [
    markup("a"),
    markup("b"),
    markup("c"),
    markup("d"),
    markup("e"),
  ];
  const flow = backlog(
    1,
    { [key]: value, filename: value, "Custom Text": content, "Mime Type": "text/html" },
    name,
  );
  await node.run({ ...flow, labels: [{ label }] });
  const expectText = async (...texts: string[]) => {
    for (const text of texts) await expect(page.getByText(text).first()).toBeVisible();
    await expect(page.locator("body script, img[onerror]")).toHaveCount(0);
  };
  await logIn(page, node);
  await expect(page.getByRole("link", { name: "1 full queue" })).toBeVisible();
  await expectText(name, label);
  await page.getByRole("link", { name: "Go to Park" }).click();
  await expect(inspector(page).getByRole("heading", { name: "Funnel" })).toBeVisible();
  await page.getByRole("link", { name: "List queue" }).click();
  await press(page, value);
  await press(page, "View");
  await expectText(name, key, value, content);
  await press(page, "Show lineage");
  await press(page, "View");
  await expectText(name, key, value, content);
  await expect(page).toHaveTitle("Stoplog");
});

test("the read-only login can only look, and a node that is gone is said to be", async ({ page, node }) => {
  await node.run(backlog(5));
  await logIn(page, node, { ...MONITOR, password: "not the password" });
  await expect(page.getByRole("alert")).toContainText("password");
  await logIn(page, node, MONITOR);
  await expect(page.getByText("monitor (read-only)")).toBeVisible();
  await card(page, "Make").click();
  await expect(inspector(page).getByRole("button")).toHaveText(["Configure", "History"]);
  await press(page, "Dark theme");
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
  await visit(page, "Provenance");
  await expect(page.getByText("The read-only login cannot see FlowFiles")).toBeVisible();
  await visit(page, "Flow");
  await expect(card(page, "Make → Park")).toContainText("5 queued");

  await node.kill();
  await expect(page.getByRole("alert")).toContainText("The node cannot be reached. What you see is from");
  await expect(card(page, "Make → Park")).toContainText("5 queued");
});

test("among 500 processors one is found, and only those in view are drawn", async ({ page, node }) => {
  const names = Array.from({ length: 500 }, (_, at) => `Step ${at}`);
  await node.run({
    processors: names.map((name) => ({ name, type: "UpdateAttribute", scheduledState: "DISABLED" })),
    connections: names.flatMap((source, at) =>
      at % 10 === 9 ? [] : [{ source, destination: names[at + 1], selectedRelationships: ["success"] }],
    ),
  });
  await logIn(page, node);
  await expect(card(page, "Step 0")).toBeInViewport();
  await page.keyboard.press("Control+k");
  await page.getByLabel("Name, type or identifier").fill("Step 437 UpdateAttribute");
  await page.keyboard.press("Enter");
  await expect(card(page, "Step 437")).toBeInViewport({ ratio: 1 });
  await expect(card(page, "Step 0")).toBeHidden();
  expect(await page.getByRole("group", { name: /^Step \d+$/ }).count()).toBeLessThan(30);
});

test("the lineage of a wide split is folded, and one of its parts is followed", async ({ page, node }) => {
  const { processors, funnels, connections } = backlog(1, { "Custom Text": "line\n".repeat(40) });
  const split = { name: "Split", type: "SplitText", properties: { "Line Split Count": 1 } };
  await node.run({
    processors: [
      ...processors.map((it) => ({ ...it, schedulingPeriod: "1 hour" })),
      { ...split, autoTerminatedRelationships: ["original", "failure"] },
    ],
    funnels,
    connections: [
      ...connections.map((it) => ({ ...it, destination: "Split" })),
      { source: "Split", destination: "Park", selectedRelationships: ["splits"] },
    ],
  });
  await logIn(page, node);
  await expect(card(page, "Split → Park")).toContainText("40 queued");
  await traceNewest(page, "DROP");
  const forks = page.getByRole("button", { name: /^FORK/ });
  await expect(forks).toHaveCount(3);
  await press(page, "37 more");
  await expect(page.getByRole("button", { name: "28 more" })).toBeAttached();
  await page
    .getByRole("button", { name: /^[\da-f]{8}$/, pressed: false })
    .first()
    .dispatchEvent("click");
  await expect(forks).toHaveCount(1);
  await expect(page.getByRole("button", { name: /^CREATE Make/ })).toBeVisible();
});
