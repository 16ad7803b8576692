import { Inbox, LocateFixed, Settings } from "lucide-react";
import { path } from "../api/client";
import type { Connection, Entity } from "../api/flow";
import { useCluster } from "../api/cluster";
import { useConnectionStatus, useDesign, useQueues } from "../api/queries";
import type { ConnectionStatus } from "../api/status";
import { configure } from "../editors/configure";
import { Attention } from "../health/Attention";
import { Button } from "../kit/Button";
import { plural, size } from "../kit/format";
import { Card, Empty, Loaded, Page } from "../kit/parts";
import { Ranking } from "../kit/Ranking";
import { go, link, linkToComponent } from "../kit/route";
import { FlowFiles } from "./FlowFiles";
import { Partitions } from "./Partitions";
import { QueueFacts } from "./QueueFacts";
import { QueueGauges } from "./QueueGauges";
import { KIND_NAMES } from "./QueuesPage";

export function QueuePage({ id }: { id: string }) {
  const cluster = useCluster();
  return (
    <Loaded query={useQueues()}>
      {(all) => {
        const queue = all.find((it) => it.id === id);
        if (!queue) {
          return (
            <Empty icon={Inbox} title="Nothing is queued here any more">
              <a href={link("queues")}>See all queues</a>
            </Empty>
          );
        }
        const isConnection = queue.kind === "connection";
        const tools = (
          <>
            {queue.kind !== "orphans" && (
              <Button icon={LocateFixed} label="Show on canvas" onClick={() => go(linkToComponent(id))} />
            )}
            {isConnection && (
              <Button
                icon={Settings}
                label="Configure"
                onClick={() => configure({ kind: "connections", id })}
              />
            )}
          </>
        );
        const about = `${KIND_NAMES[queue.kind]} · ${plural(queue.count, "FlowFile")} · ${size(queue.bytes)}`;
        return (
          <Page title={queue.name} about={about} tools={tools}>
            {isConnection && <Attention about={id} />}
            {isConnection && <Summary id={id} />}
            {isConnection && cluster && <Partitions id={id} />}
            <FlowFiles queue={queue} />
          </Page>
        );
      }}
    </Loaded>
  );
}

function Summary({ id }: { id: string }) {
  const status = useConnectionStatus(id).data;
  const connection = useDesign(path`/connections/${id}`, (reply: Entity<Connection>) => reply.component).data;
  if (!status || !connection) return null;
  return (
    <div className="thirds">
      <Card title="Limits">
        <QueueGauges status={status} limits={connection} />
      </Card>
      <Card title="Movement">
        <QueueFacts connection={connection} status={status} />
      </Card>
      <Card title="Heaviest attributes">
        <HeaviestAttributes sample={status.heaviestAttributes} />
      </Card>
    </div>
  );
}

function HeaviestAttributes({ sample }: { sample: ConnectionStatus["heaviestAttributes"] }) {
  if (!sample?.sampledFlowFiles) return <p className="muted">No FlowFile is in memory to be weighed.</p>;
  const rows = sample.attributes.map(({ name, bytes }) => {
    const value = Math.round(bytes / sample.sampledFlowFiles);
    return { id: name, name, value, text: size(value) };
  });
  return (
    <>
      <Ranking rows={rows} most={4} tone="heap" />
      <p className="hint">For each FlowFile, in a sample of {sample.sampledFlowFiles}.</p>
    </>
  );
}
