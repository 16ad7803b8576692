/** A real `stoplog run`, on a port and in a directory of its own. */

import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const PROGRAM = process.env.STOPLOG ?? resolve(import.meta.dirname, "../../../../target/debug/stoplog");

export const OPERATOR = { username: "operator", password: "correct-horse-battery" };
export const MONITOR = { username: "monitor", password: "staple-staple-staple" };

const SETTINGS = [
  "nifi.web.http.port=0",
  "stoplog.status.sample.interval=200 ms",
  "nifi.components.status.snapshot.frequency=200 ms",
  // How full the machine's disk is must not matter.
  "stoplog.storage.reserve=16 MB",
  "nifi.content.repository.archive.max.usage.percentage=100%",
  "stoplog.alert.free.space.warning=0%",
  "stoplog.alert.free.space.critical=0%",
  "stoplog.alert.fill.time=0 sec",
];

export class Node {
  url = "";
  private readonly directory = mkdtempSync(join(tmpdir(), "stoplog-ui-"));
  private process?: ChildProcess;

  async start(settings: string[] = []) {
    const env = {
      PATH: process.env.PATH,
      SINGLE_USER_CREDENTIALS_USERNAME: OPERATOR.username,
      SINGLE_USER_CREDENTIALS_PASSWORD: OPERATOR.password,
      STOPLOG_READ_ONLY_USERNAME: MONITOR.username,
      STOPLOG_READ_ONLY_PASSWORD: MONITOR.password,
    };
    const words = ["run", ...[...SETTINGS, ...settings].flatMap((it) => ["--set", it])];
    const child = spawn(PROGRAM, words, { cwd: this.directory, env, stdio: ["ignore", "ignore", "pipe"] });
    this.process = child;
    this.url = await new Promise((found, fail) => {
      let log = "";
      child.stderr.setEncoding("utf8").on("data", (text: string) => {
        log += text;
        const url = /the web UI is at (\S+)\/nifi\//.exec(log)?.[1];
        if (url) found(url);
      });
      child.on("error", fail).on("close", () => fail(new Error(`The node has ended:\n${log}`)));
    });
  }

  get address() {
    return new URL(this.url).host;
  }

  async kill(signal: NodeJS.Signals = "SIGKILL") {
    if (this.process?.kill(signal)) await once(this.process, "exit");
  }

  async remove() {
    await this.kill();
    rmSync(this.directory, { recursive: true });
  }

  /** Calls the API as another of the operator's clients would. */
  async call(method: string, path: string, body?: object): Promise<string> {
    const headers = {
      Authorization: `Basic ${btoa(`${OPERATOR.username}:${OPERATOR.password}`)}`,
      "Content-Type": "application/json",
    };
    const reply = await fetch(`${this.url}/nifi-api${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`${method} ${path}: ${reply.status} ${text}`);
    return text;
  }

  async schedule(processor: string, state: string) {
    const { revision } = JSON.parse(await this.call("GET", `/processors/${processor}`)) as {
      revision: object;
    };
    await this.call("PUT", `/processors/${processor}/run-status`, { revision, state });
  }

  /** Makes this the root group, and starts it. */
  async run(flowContents: object) {
    await this.call("PUT", "/flow/definition", { flowContents });
  }
}
