import { defineConfig } from "@playwright/test";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

const onPath = (process.env.PATH ?? "").split(delimiter).map((directory) => join(directory, "chromium"));
const chromium = process.env.CHROMIUM ?? onPath.find(existsSync);
if (!chromium) throw new Error("Put chromium on the PATH, or name the browser's program in CHROMIUM.");

export default defineConfig({
  testDir: "tests",
  reporter: "list",
  forbidOnly: true,
  workers: 1,
  // Every wait is for a condition, so these matter only to a test that fails.
  timeout: 300_000,
  expect: { timeout: 60_000 },
  use: {
    actionTimeout: 60_000,
    viewport: { width: 1366, height: 768 },
    screenshot: "only-on-failure",
    launchOptions: { executablePath: chromium, args: ["--disable-gpu", "--disable-quic"] },
  },
});
