/** The repositories' volumes: what is free, and for how long. */

import { useConcerns } from "../api/queries";
import type { Alert, Diagnostics, Reading, Repository } from "../api/status";
import { Chart } from "../kit/Chart";
import { size, span } from "../kit/format";
import { Card, Gauge } from "../kit/parts";

export const NAMES = { flowfile: "FlowFile", content: "Content", provenance: "Provenance" };

export function Room({ repository, alerts }: { repository: Repository; alerts: Alert[] | undefined }) {
  const { name, clusterNodeId, freeBytes, totalBytes, fullInMillis, problem } = repository;
  const own = alerts?.filter((it) => it.clusterNodeId === clusterNodeId && it.subject.includes(name));
  const tone = own?.find((it) => ["low_space", "volume_filling"].includes(it.kind))?.severity ?? "plain";
  if (problem) return <p className="problem">It cannot be measured: {problem}</p>;
  return (
    <div className="room">
      <p>
        <strong>{size(freeBytes)}</strong> free of {size(totalBytes)}
      </p>
      <span
        className={`badge ${tone}`}
        title="There is a forecast once it has filled steadily for some minutes"
      >
        {fullInMillis === undefined ? "No forecast" : `Full in ${span(fullInMillis)}`}
      </span>
      <Gauge label="Used space" share={1 - freeBytes / totalBytes} tone={tone} />
    </div>
  );
}

interface Props {
  node: string | undefined;
  readings: Reading[];
  diagnostics: Diagnostics | undefined;
}

export function Volumes({ node, readings, diagnostics }: Props) {
  const outlook = useConcerns(node).data;
  const holds = diagnostics && {
    flowfile: `${size(diagnostics.journal.sizeBytes)} of journal and ${size(diagnostics.swapBytes)} of swap files`,
    content: `${size(diagnostics.contentBytes)}. The archive counts as free`,
    provenance: size(diagnostics.provenanceBytes),
  };
  return (
    <div className="thirds">
      {outlook?.repositories.map((repository, at) => {
        const known = readings.filter((it) => it.freeBytes[at] !== null);
        return (
          <Card key={repository.name} title={`${NAMES[repository.name]} repository`}>
            <Room repository={repository} alerts={outlook.alerts} />
            <Chart
              label="Free space over time"
              times={known.map((it) => it.timestamp)}
              series={[{ name: "Free", values: known.map((it) => it.freeBytes[at] ?? 0) }]}
              format={size}
              height={96}
              isZoomed
            />
            {holds && <p className="hint">It holds {holds[repository.name]}.</p>}
          </Card>
        );
      })}
    </div>
  );
}
