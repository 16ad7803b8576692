/** A real ZooKeeper, and the settings that make a node one of its cluster. */

import { spawn, type ChildProcess } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

const CLASSPATH = process.env.ZOOKEEPER_CLASSPATH ?? "/usr/share/java/zookeeper.jar";

/** Below the ports that the system hands out, so that it is still free when Java has started. */
async function freePort() {
  for (;;) {
    const port = randomInt(20_000, 32_000);
    const server = createServer().listen(port, "127.0.0.1");
    const isFree = await once(server, "listening").catch(() => false);
    server.close();
    if (isFree) return port;
  }
}

export class ZooKeeper {
  private readonly directory = mkdtempSync(join(tmpdir(), "stoplog-ui-"));
  private process?: ChildProcess;

  /** Returns the nodes' settings. They wait for it to serve. */
  async start() {
    const [port, file] = [await freePort(), join(this.directory, "zoo.cfg")];
    const own = `dataDir=${this.directory}\nclientPortAddress=127.0.0.1\nclientPort=${port}\n`;
    writeFileSync(file, `${own}tickTime=6000\npreAllocSize=1024\nadmin.enableServer=false\n`);
    const java = ["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", CLASSPATH];
    const main = "org.apache.zookeeper.server.ZooKeeperServerMain";
    this.process = spawn("java", [...java, "-Dzookeeper.jmx.log4j.disable=true", main, file], {
      stdio: "ignore",
    });
    await once(this.process, "spawn");
    return [
      "nifi.cluster.is.node=true",
      "nifi.cluster.node.address=127.0.0.1",
      "nifi.cluster.load.balance.port=0",
      `nifi.zookeeper.connect.string=127.0.0.1:${port}`,
      // A busy machine must not pass for a dead node.
      "nifi.zookeeper.session.timeout=120 sec",
      "nifi.zookeeper.connect.timeout=120 sec",
      "stoplog.cluster.secret=a secret for one test only",
    ];
  }

  async remove() {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit");
    rmSync(this.directory, { recursive: true });
  }
}
