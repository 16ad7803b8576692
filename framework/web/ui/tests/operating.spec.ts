import { expect, type Page } from "@playwright/test";
import { backlog, card, inspector, logIn, press, saved, submit, test, visit } from "./fixtures";

const choose = (page: Page, flow: object) =>
  page
    .getByRole("dialog")
    .locator("input[type=file]")
    .setInputFiles({
      name: "flow.json",
      mimeType: "application/json",
      buffer: Buffer.from(JSON.stringify({ flowContents: flow })),
    });

test("a processor that hangs is terminated, and its queue is emptied so that it can be deleted", async ({
  page,
  node,
}) => {
  const { processors, connections } = backlog(3);
  const hang = {
    name: "Hang",
    type: "ExecuteStreamCommand",
    properties: { "Command Path": "sleep", "Command Arguments": "280" },
    autoTerminatedRelationships: ["original", "output stream", "nonzero status"],
  };
  await node.run({
    processors: [...processors, hang],
    connections: connections.map((it) => ({ ...it, destination: "Hang" })),
  });
  await logIn(page, node);
  await expect(card(page, "Hang")).toContainText("1 task");
  await card(page, "Hang").click();
  await press(inspector(page), "Stop");
  await press(inspector(page), "Terminate");
  await submit(page, "Terminate");
  await expect(card(page, "Hang")).not.toContainText("task", { ignoreCase: false });
  await expect(card(page, "Make → Hang")).toContainText("3 queued");

  await press(inspector(page), "Delete");
  await expect(page.getByRole("dialog")).toContainText("“Make” is running. “Make → Hang” holds 3 FlowFiles.");
  await expect(page.getByRole("dialog").getByRole("button", { name: "Delete" })).toBeDisabled();
  await submit(page, "Cancel");
  await card(page, "Make").click();
  await press(inspector(page), "Stop");
  await expect(card(page, "Make").getByRole("img", { name: "Stopped" })).toBeVisible();
  await card(page, "Make → Hang").click({ button: "right" });
  await page.getByRole("menuitem", { name: "Empty queue" }).click();
  await submit(page, "Drop");
  await expect(page.getByText("Dropped 3 FlowFiles.")).toBeVisible();
  await card(page, "Hang").click();
  await press(inspector(page), "Delete");
  await submit(page, "Delete");
  await expect(card(page, "Hang")).toBeHidden();
});

test("state is cleared once its processor has stopped, and a service is changed while it is in use", async ({
  page,
  node,
}) => {
  const { processors, connections } = backlog(1, { "Custom Text": '{"a": 1}' });
  const keeping = {
    "Store State": "Store state locally",
    "Stateful Variables Initial Value": "0",
    seen: "yes",
  };
  const records = { "Record Reader": "Reader", "Record Writer": "Writer" };
  await node.run({
    controllerServices: [
      { name: "Reader", type: "JsonTreeReader" },
      { identifier: "writer", name: "Writer", type: "CSVRecordSetWriter" },
    ],
    processors: [
      ...processors,
      {
        name: "Keep",
        type: "UpdateAttribute",
        properties: keeping,
        autoTerminatedRelationships: ["set state fail"],
      },
      {
        identifier: "convert",
        name: "Convert",
        type: "ConvertRecord",
        properties: records,
        autoTerminatedRelationships: ["failure"],
      },
    ],
    funnels: [{ name: "Park" }],
    connections: [
      ...connections.map((it) => ({ ...it, destination: "Keep" })),
      {
        source: "Keep",
        destination: "Convert",
        selectedRelationships: ["success"],
        backPressureObjectThreshold: 1,
      },
      {
        source: "Convert",
        destination: "Park",
        selectedRelationships: ["success"],
        backPressureObjectThreshold: 1,
      },
    ],
  });
  await logIn(page, node);
  await card(page, "Keep").click();
  await press(inspector(page), "View state");
  await expect(page.getByRole("row", { name: "seen" })).toContainText("yes");
  await expect(page.getByRole("button", { name: "Clear state" })).toBeDisabled();
  await submit(page, "Close");
  await press(inspector(page), "Stop");
  await expect(inspector(page).getByRole("button", { name: "Start" })).toBeVisible();
  await press(inspector(page), "View state");
  await press(page, "Clear state");
  await submit(page, "Clear");
  await expect(page.getByText("It has stored no state")).toBeVisible();
  await submit(page, "Close");

  await visit(page, "Services");
  await press(page, "Configure Writer");
  await page.getByLabel("Value Separator").fill(";");
  await submit(page, "Apply and restart");
  expect(await node.call("GET", "/controller-services/writer")).toContain('"Value Separator":";"');
  expect(await node.call("GET", "/processors/convert")).toContain('"state":"RUNNING"');
});

test("a file replaces the whole flow once orphans are allowed, and an imported group is started", async ({
  page,
  node,
}) => {
  await node.run(backlog(5));
  await logIn(page, node);
  await expect(card(page, "Make → Park")).toContainText("5 queued");
  await press(page, "Import");
  const labels = [{ label: "Far away", position: { x: 9000, y: 9000 } }];
  await choose(page, { name: "Other", labels });
  await page.getByLabel("Import it as").selectOption("flow");
  await press(page, "Replace and start");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("holds 5 FlowFiles");
  await page.getByLabel("Also remove what holds FlowFiles").check();
  await submit(page, "Replace and start");
  await expect(page.getByText("Far away")).toBeInViewport();
  await expect(page.getByText(/has orphaned FlowFiles: 5\./)).toBeVisible();

  await press(page, "Import");
  const flow = backlog(2);
  const lacking = { name: "Lacking", type: "org.example.Absent" };
  const controllerServices = [{ name: "Reader", type: "JsonTreeReader" }];
  await choose(page, { ...flow, processors: [...flow.processors, lacking], controllerServices });
  await submit(page, "Import");
  await expect(inspector(page)).toContainText("Cannot run: 1 processor");
  await press(inspector(page), "Start all");
  await expect(page.getByLabel("First enable its 1 disabled service")).toBeChecked();
  await submit(page, "Start");
  await expect(card(page, "Make → Park")).toContainText("2 queued");
  await expect(inspector(page)).toContainText("Park, which has no outgoing connection");
  await visit(page, "Services");
  await expect(page.getByRole("row", { name: "Reader" })).toContainText("Enabled");
});

test("a queue that fills is given its time left, and its threshold returns to the inherited one", async ({
  page,
  node,
}) => {
  const flow = backlog(2000, { "Batch Size": "1" });
  const processors = flow.processors.map((it) => ({ ...it, schedulingPeriod: "100 millis" }));
  await node.run({ ...flow, processors, defaultBackPressureObjectThreshold: 5000 });
  await logIn(page, node);
  await expect(inspector(page)).toContainText(/Make → ParkFull in \d+ (s|min)/);

  const threshold = page.getByLabel("Back Pressure Object Threshold");
  await card(page, "Make → Park").dblclick();
  await expect(threshold).toHaveValue("2000");
  await expect(threshold).toHaveAttribute("placeholder", "5,000 (inherited)");
  await threshold.clear();
  await page.getByLabel("Size Threshold").fill("1 GB");
  await submit(page, "Apply");
  await expect(inspector(page)).toContainText("full at 5,000");
  const yaml = await saved(page, page, "Export YAML");
  expect(yaml).not.toContain(" backPressureObjectThreshold");
  expect(yaml, "it is its own, although it equals the inherited one").toContain("SizeThreshold: 1 GB");
});

test("a secret is replaced by what is typed, and is not joined to its mask", async ({ page, node }) => {
  const properties = { "HTTP URL": "http://localhost/", "Request Password": "the first" };
  await node.run({
    processors: [{ name: "Call", type: "InvokeHTTP", properties, scheduledState: "DISABLED" }],
  });
  await logIn(page, node);
  await card(page, "Call").dblclick();
  await page.getByLabel("Request Password", { exact: true }).press("End");
  await page.keyboard.type("the second");
  const request = page.waitForRequest((it) => it.method() === "PUT");
  await submit(page, "Apply");
  expect((await request).postData()).toContain('"Request Password":"the second"');
});
