/** The repositories' volumes: what is free, and for how long. */

import { useOutlook } from "../api/queries";
import type { Diagnostics, Reading, Repository } from "../api/status";
import { Chart } from "../kit/Chart";
import { size, span } from "../kit/format";
import { Card, Gauge } from "../kit/parts";

const NAMES = { flowfile: "FlowFile", content: "Content", provenance: "Provenance" };

function Room({ repository, node }: { repository: Repository; node?: string }) {
  const { freeBytes, totalBytes, fullInMillis, problem } = repository;
  const alerts = useOutlook(node).data?.alerts.filter((it) =>
    ["low_space", "volume_filling"].includes(it.kind),
  );
  const tone = alerts?.find((it) => it.subject.includes(repository.name))?.severity ?? "plain";
  if (problem) return <p className="problem">It cannot be measured: {problem}</p>;
  return (
    <div className="room">
      <p>
        <strong>{size(freeBytes)}</strong> free of {size(totalBytes)}
      </p>
      <span className={`badge ${tone}`}>
        {fullInMillis === undefined ? "No trend" : `Full in ${span(fullInMillis)}`}
      </span>
      <Gauge label="Used space" share={1 - freeBytes / totalBytes} tone={tone} />
    </div>
  );
}

/** Each volume once, however many repositories share it. */
export function TimeLeft() {
  const all = useOutlook().data?.repositories ?? [];
  const firsts = all.filter((it) => all.find(({ volume }) => volume === it.volume) === it);
  return firsts.map((first) => (
    <div key={first.name}>
      <Room repository={first} />
      <p className="hint">
        {all.flatMap((it) => (it.volume === first.volume ? [NAMES[it.name]] : [])).join(", ")}
      </p>
    </div>
  ));
}

interface Props {
  node: string | undefined;
  readings: Reading[];
  diagnostics: Diagnostics | undefined;
}

export function Volumes({ node, readings, diagnostics }: Props) {
  const all = useOutlook(node).data?.repositories ?? [];
  const holds = diagnostics && {
    flowfile: `${size(diagnostics.journal.sizeBytes)} of journal and ${size(diagnostics.swapBytes)} of swap files`,
    content: `${size(diagnostics.contentBytes)}. The archive counts as free`,
    provenance: size(diagnostics.provenanceBytes),
  };
  return (
    <div className="thirds">
      {all.map((repository, at) => {
        const known = readings.filter((it) => it.freeBytes[at] !== null);
        return (
          <Card key={repository.name} title={`${NAMES[repository.name]} repository`}>
            <Room repository={repository} node={node} />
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
