import { useBulletins, useDiagnostics, useLive } from "../api/queries";
import type { Diagnostics, Reading } from "../api/status";
import { Chart } from "../kit/Chart";
import { count, size } from "../kit/format";
import { Callout, Card, Loaded, Page } from "../kit/parts";
import { Attention } from "./Attention";
import { Bulletins } from "./Bulletins";
import { StatusHistory } from "./StatusHistory";
import { DiskByFlow, MemoryByQueue } from "./Usage";
import { Volumes } from "./Volumes";

export function HealthPage() {
  const diagnostics = useDiagnostics().data;
  const readings =
    useLive("/system-diagnostics/history", (reply: { readings: Reading[] }) => reply.readings, 5000).data ??
    [];
  return (
    <Page title="Health">
      <Attention />
      <Volumes readings={readings} diagnostics={diagnostics} />
      <div className="halves">
        <DiskByFlow />
        <MemoryByQueue diagnostics={diagnostics} />
        <Journal readings={readings} journal={diagnostics?.journal} />
        <Card title="Status history">
          <StatusHistory kind="process-groups" id="root" />
        </Card>
      </div>
      <Card title="Bulletins">
        <Loaded query={useBulletins()}>{(all) => <Bulletins bulletins={all} />}</Loaded>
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
