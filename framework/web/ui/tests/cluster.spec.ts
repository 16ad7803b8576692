import { expect } from "@playwright/test";
import { backlog, card, inspector, logIn, press, submit, test, traceNewest, visit } from "./fixtures";

test("a cluster shows its partitions, a lineage across nodes, what is stuck on another node, and an offload", async ({
  page,
  cluster: [first, ...others],
}) => {
  const flow = backlog(61, { "Batch Size": "60" });
  const balance = { loadBalanceStrategy: "PARTITION_BY_ATTRIBUTE", partitioningAttribute: "uuid" };
  await first.run({
    ...flow,
    processors: flow.processors.map((it) => ({ ...it, scheduledState: "DISABLED" })),
    connections: flow.connections.map((it) => ({ ...it, ...balance })),
  });
  const [sender, leaver] = others;
  await expect(() => sender.schedule("make", "STOPPED")).toPass();
  await sender.schedule("make", "RUN_ONCE");
  await logIn(page, first);
  await expect(page.getByRole("link", { name: "3 of 3 nodes" })).toBeVisible();
  await expect(card(page, "Make → Park")).toContainText("60 queued");

  await test.step("partitions", async () => {
    await card(page, "Make → Park").click();
    await press(inspector(page), "List queue");
    const rows = page.getByRole("region", { name: "Partitions" }).getByRole("row");
    await expect(rows.locator("td:nth-child(2)")).toHaveText([/^[1-9]/, /^[1-9]/, /^[1-9]/]);
    await expect(rows.locator("td:nth-child(3)")).toHaveText(["0", "0", "0"]);
  });

  await test.step("lineage", async () => {
    await traceNewest(page, "SEND");
    await expect(async () => {
      await press(page, "Refresh");
      await expect(page.getByRole("button", { name: /^RECEIVE/ })).toBeVisible({ timeout: 2000 });
    }).toPass();
    const creation = page.getByRole("button", { name: /^CREATE/ });
    await expect(creation).toContainText(sender.address);
    await creation.click();
    await expect(inspector(page).getByRole("link", { name: "Make", exact: true })).toBeVisible();
  });

  await visit(page, "Health");
  const row = page
    .getByRole("region", { name: "Cluster" })
    .getByRole("row", { name: leaver.address })
    .first();
  await test.step("a node is offloaded and connected again", async () => {
    await press(row, "Offload");
    await submit(page, "Offload");
    await expect(row).toContainText("Offloaded");
    await press(row, "Connect");
    await expect(row).toContainText("Connected");
  });

  await test.step("a stall on another node is blamed on the node that is gone", async () => {
    await leaver.kill("SIGTERM");
    await expect(page.getByRole("link", { name: "2 of 3 nodes" })).toBeVisible();
    await expect(row).toContainText("what it holds waits for its return");
    const properties = { "Log Level": "error", "Log Message": "it has arrived" };
    // Now all drains but what waits for that node.
    await first.run({
      ...flow,
      processors: [
        ...flow.processors,
        { name: "Sink", type: "LogMessage", properties, autoTerminatedRelationships: ["success"] },
      ],
      connections: [
        ...flow.connections.map((it) => ({ ...it, ...balance })),
        { source: "Park", destination: "Sink" },
      ],
    });
    // Only from 61 on does the queue stay full once the rest has drained.
    const blame = new RegExp(
      `On ${sender.address}, .* Make → Park, which holds (6[1-9]|[7-9]\\d|\\d{3}) FlowFiles that other nodes`,
    );
    await expect(async () => {
      await sender.schedule("make", "RUN_ONCE");
      await expect(page.getByText(blame)).toBeVisible({ timeout: 1000 });
    }).toPass({ intervals: [0] });
    const bulletins = page.getByRole("list", { name: "Bulletins" }).getByRole("listitem");
    await expect(bulletins.filter({ hasText: sender.address }).first()).toContainText("it has arrived");
    await expect(page.getByText("With errors in the last five minutes: 1 processor")).toBeVisible();
    await expect(page.getByRole("banner").getByRole("link", { name: "1 alert" })).toBeVisible();
    await expect(page.locator(".attention").getByText("wait for it to return")).toHaveCount(1);
    await expect(page.getByRole("row", { name: "Make → Park" }).first()).toContainText(leaver.address);
  });
});
