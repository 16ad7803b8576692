import { onNode, useCluster } from "../api/cluster";
import { useBulletins, useDiagnostics, useLive, useStatuses } from "../api/queries";
import type { Diagnostics, Reading } from "../api/status";
import { Chart } from "../kit/Chart";
import { count, size } from "../kit/format";
import { Callout, Card, Loaded, Page } from "../kit/parts";
import { Attention } from "./Attention";
import { Bulletins } from "./Bulletins";
import { Cluster } from "./Cluster";
import { StatusHistory } from "./StatusHistory";
import { Troubled } from "./Troubled";
import { DiskByFlow, MemoryByQueue } from "./Usage";
import { Volumes } from "./Volumes";

const MOST_BULLETINS = 100;

/** Its figures are of one node: in a cluster `wanted`, or else the one that serves this page. */
export function HealthPage({ wanted }: { wanted?: string }) {
  const cluster = useCluster();
  const node = wanted ?? cluster?.nodeId;
  const diagnostics = useDiagnostics(node).data;
  const readings =
    useLive(
      onNode("/system-diagnostics/history", node),
      (reply: { readings: Reading[] }) => reply.readings,
      5000,
    ).data ?? [];
  return (
    <Page title="Health">
      <Attention />
      <Troubled statuses={useStatuses("root").data} />
      {cluster && <Cluster shown={node} />}
      <Volumes node={node} readings={readings} diagnostics={diagnostics} />
      <div className="halves">
        <DiskByFlow node={node} />
        <MemoryByQueue node={node} />
        <Journal readings={readings} journal={diagnostics?.journal} />
        <Card title="Status history">
          <StatusHistory kind="process-groups" id="root" node={node} />
        </Card>
      </div>
      <Card title="Bulletins">
        <Loaded query={useBulletins()}>
          {(all) => <Bulletins bulletins={all.slice(0, MOST_BULLETINS)} />}
        </Loaded>
      </Card>
    </Page>
  );
}

function Journal({
  readings,
  journal,
}: {
  readings: Reading[];
  journal: Diagnostics["journal"] | undefined;
}) {
  const checkpoints = readings.filter((it, at) => it.checkpoints > (readings[at - 1] ?? it).checkpoints);
  const causes = Object.entries(journal?.checkpoints ?? {}).filter(([, number]) => number > 0);
  const series = [
    { name: "Since the last checkpoint", values: readings.map((it) => it.journalBytesSinceCheckpoint) },
    { name: "Files on disk", values: readings.map((it) => it.journalBytes) },
  ];
  return (
    <Card title="Journal">
      {journal?.checkpointFailing && (
        <Callout tone="critical">The last checkpoint failed. The node's log says why.</Callout>
      )}
      <Chart
        label="The journal's size over time, with its checkpoints"
        times={readings.map((it) => it.timestamp)}
        series={series}
        marks={{ name: "Checkpoint", times: checkpoints.map((it) => it.timestamp) }}
        format={size}
      />
      {journal && (
        <p className="hint">
          A checkpoint is forced at {size(journal.maxSizeBytes)}. So far, by cause:{" "}
          {causes.map(([cause, number]) => `${cause} ${count(number)}`).join(", ") || "none"}.
        </p>
      )}
    </Card>
  );
}
