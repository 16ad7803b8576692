/** Who takes the disk and the memory. */

import { useDiagnostics, useQueues, useStatuses } from "../api/queries";
import { endsOf, type Statuses } from "../api/status";
import { size } from "../kit/format";
import { islands } from "../kit/graph";
import { Card, Gauge } from "../kit/parts";
import { Ranking, type Ranked } from "../kit/Ranking";
import { link, linkToComponent } from "../kit/route";
import { KIND_NAMES } from "../queues/QueuesPage";

const MOST_ROWS = 8;

/** A flow is all that connections join, across groups. It is named after its sources, and leads to its heaviest queue. */
function flowsOf({ connections }: Statuses): Ranked[] {
  const links = [...connections.values()].map((it) => ({ ...it, from: it.sourceId, to: it.destinationId }));
  return islands(
    links.flatMap((it) => [it.from, it.to]),
    links,
  ).map((flow) => {
    const fed = new Set(flow.links.map((it) => it.to));
    const sources = new Set(flow.links.filter((it) => !fed.has(it.from)).map((it) => it.sourceName));
    const value = flow.links.reduce((sum, it) => sum + it.pinnedContentBytes, 0);
    const heaviest = flow.links.reduce((a, b) => (b.pinnedContentBytes > a.pinnedContentBytes ? b : a));
    const name = `From ${[...sources].join(", ") || heaviest.sourceName}`;
    return { id: heaviest.id, name, value, text: size(value), href: linkToComponent(heaviest.id) };
  });
}

export function DiskByFlow({ node }: { node: string | undefined }) {
  const statuses = useStatuses("root", node).data;
  const held = (useQueues(node).data ?? []).filter((it) => it.kind !== "connection");
  const aside = held.map(({ id, name, kind, bytes }) => ({
    ...{ id, name: `${KIND_NAMES[kind]} of ${name}`, href: link("queue", { id }) },
    ...{ value: bytes, text: size(bytes) },
  }));
  const rows = [...(statuses ? flowsOf(statuses) : []), ...aside].filter((it) => it.value > 0);
  return (
    <Card title="Disk by flow">
      <p className="muted">
        {rows.length ? "The content that each flow's queues keep on disk." : "No queue holds content."}
      </p>
      <Ranking rows={rows} most={MOST_ROWS} tone="swap" />
    </Card>
  );
}

export function MemoryByQueue({ node }: { node: string | undefined }) {
  const diagnostics = useDiagnostics(node).data;
  const connections = [...(useStatuses("root", node).data?.connections.values() ?? [])];
  const rows = connections.map((it) => {
    const value = it.estimatedHeapBytes + it.transientHeapBytes;
    const beyond = it.transientHeapBytes ? `, and ${size(it.transientHeapBytes)} being swapped` : "";
    const text = size(it.estimatedHeapBytes) + beyond;
    return { id: it.id, name: endsOf(it), value, text, href: linkToComponent(it.id) };
  });
  return (
    <Card title="Memory by queue">
      {diagnostics && (
        <div className="room">
          <p>
            <strong>{size(diagnostics.usedHeapBytes)}</strong> of the node's budget of{" "}
            {size(diagnostics.maxHeapBytes)}
          </p>
          {diagnostics.residentBytes && (
            <span className="muted">The process takes {size(diagnostics.residentBytes)}</span>
          )}
          <Gauge
            label="The node's memory budget"
            share={diagnostics.usedHeapBytes / diagnostics.maxHeapBytes}
            tone="heap"
          />
        </div>
      )}
      <Ranking rows={rows.filter((it) => it.value > 0)} most={MOST_ROWS} tone="heap" />
    </Card>
  );
}
