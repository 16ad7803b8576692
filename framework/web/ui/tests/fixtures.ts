/** Each test gets its own node or cluster, and fails if its page throws, breaks the security policy or calls elsewhere. */

import { test as base, expect, type Locator, type Page } from "@playwright/test";
import { readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { Node, OPERATOR } from "./node";
import { ZooKeeper } from "./zookeeper";

export const test = base.extend<{ node: Node; cluster: [Node, Node, Node] }>({
  node: async ({ page }, use) => {
    const node = new Node();
    await watch(page, [node], async () => {
      await node.start();
      await use(node);
    });
  },
  cluster: async ({ page }, use) => {
    const [zooKeeper, nodes] = [new ZooKeeper(), [new Node(), new Node(), new Node()] as const];
    await watch(page, nodes, async () => {
      const settings = await zooKeeper.start();
      await Promise.all(nodes.map((it) => it.start(settings)));
      for (const node of nodes) {
        await expect(async () => {
          expect(await node.call("GET", "/flow/cluster/summary")).toContain('"connectedNodeCount":3');
        }).toPass();
      }
      await use([...nodes]);
    }).finally(() => zooKeeper.remove());
  },
});

/** Runs a test whose page is served by the first of these nodes, and then removes them. */
async function watch(page: Page, nodes: readonly [Node, ...Node[]], run: () => Promise<void>) {
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    // The browser also logs each refusal by the API, and the tests provoke some.
    if (message.type() === "error" && !message.text().startsWith("Failed to load"))
      faults.push(message.text());
  });
  page.on("request", (request) => {
    const url = request.url().replace(/^blob:/, "");
    if (!url.startsWith(nodes[0].url)) faults.push(`It calls ${url}`);
  });
  if (process.env.STOPLOG_UI_DIST) await serveFrom(page, process.env.STOPLOG_UI_DIST);
  await run().finally(() => Promise.all(nodes.map((it) => it.remove())));
  expect(faults).toEqual([]);
}

/** Serves the built files in place of those that the program embeds, which spares a Rust build. */
async function serveFrom(page: Page, directory: string) {
  await page.route(/\/nifi\/(app\.\w+)?$/, async (route) => {
    const name = /app\.\w+$/.test(route.request().url()) ? basename(route.request().url()) : "index.html";
    const response = await route.fetch();
    const headers = Object.fromEntries(
      Object.entries(response.headers()).filter(([it]) => it !== "content-length"),
    );
    await route.fulfill({ headers, body: await readFile(join(directory, name)) });
  });
}

export async function logIn(page: Page, node: Node, { username, password } = OPERATOR) {
  await page.goto(`${node.url}/nifi/`);
  await page.getByLabel("Username").fill(username);
  await page.getByLabel("Password").fill(password);
  await press(page, "Log in");
}

export async function press(within: Page | Locator, name: string) {
  await within.getByRole("button", { name, exact: true }).click();
}

/** Presses a button of the dialog in front, and waits until that has gone. */
export async function submit(page: Page, name: string) {
  const open = await page.getByRole("dialog").count();
  await press(page.getByRole("dialog").last(), name);
  await expect(page.getByRole("dialog")).toHaveCount(Math.max(open, 1) - 1);
}

export async function visit(page: Page, name: string) {
  await page.getByRole("navigation", { name: "Views" }).getByRole("link", { name }).click();
}

/** Opens the lineage of the newest event of a type, which is listed once its commit is durable. */
export async function traceNewest(page: Page, type: string) {
  await visit(page, "Provenance");
  await page.getByLabel("Event type").selectOption(type);
  const row = page.getByRole("row", { name: type }).first();
  await expect(async () => {
    await press(page, "Search");
    await expect(row).toBeVisible({ timeout: 2000 });
  }).toPass();
  await row.getByRole("link", { name: "Lineage" }).click();
}

/** A component on the canvas. */
export const card = (page: Page, name: string) => page.getByRole("group", { name, exact: true });

export const inspector = (page: Page) => page.getByRole("complementary");

/** The text of the file that a button saves. */
export async function saved(page: Page, within: Page | Locator, button: string) {
  const [download] = await Promise.all([page.waitForEvent("download"), press(within, button)]);
  return readFile(await download.path(), "utf8");
}

/** A source that fills its connection to a funnel, and then waits. */
export function backlog(count: number, properties: Record<string, string> = {}, name = "Make") {
  return {
    name: "Backlog",
    processors: [
      {
        identifier: "make",
        name,
        type: "GenerateFlowFile",
        // One trigger for each commit, so that it never makes more than fit.
        schedulingPeriod: "1 millis",
        properties: { "Batch Size": count, ...properties },
      },
    ],
    funnels: [{ name: "Park" }],
    connections: [
      {
        identifier: "queue",
        source: { id: "make" },
        destination: "Park",
        selectedRelationships: ["success"],
        backPressureObjectThreshold: count,
      },
    ],
  };
}
