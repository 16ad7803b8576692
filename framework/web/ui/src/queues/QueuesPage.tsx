import { Inbox } from "lucide-react";
import { useState } from "react";
import { useCluster } from "../api/cluster";
import { useQueues, useStatuses } from "../api/queries";
import type { ConnectionStatus, Queue } from "../api/status";
import { count, percent, size } from "../kit/format";
import { Empty, Gauge, Loaded, Page, Table } from "../kit/parts";
import { link } from "../kit/route";
import { courseInWords } from "./QueueFacts";
import { HeapGauge, shareOf } from "./QueueGauges";

const MOST_ROWS = 200;
const HEADINGS = [
  "Queue",
  "#FlowFiles",
  "#Size",
  "Back pressure",
  "Heap against budget",
  "#Swapped",
  "#In, 5 min",
  "#Out, 5 min",
];

export const KIND_NAMES = { connection: "Connection", deadLetters: "Dead letters", orphans: "Orphans" };

export function QueuesPage() {
  const [filter, setFilter] = useState("");
  const statuses = useStatuses("root").data?.connections;
  const urgency = ({ id, kind }: Queue) =>
    kind === "connection" ? Number(statuses?.get(id)?.backPressure ?? 0) : 2;
  const tools = (
    <input
      type="search"
      aria-label="Filter by name"
      placeholder="Filter by name"
      value={filter}
      onChange={(event) => setFilter(event.target.value)}
    />
  );
  return (
    <Page
      title="Queues"
      about="Dead letters and orphans first, then full queues, then the longest."
      tools={tools}
    >
      <Loaded query={useQueues()}>
        {(all) => {
          const matching = all.filter((it) => it.name.toLowerCase().includes(filter.trim().toLowerCase()));
          matching.sort((a, b) => urgency(b) - urgency(a) || b.count - a.count);
          return (
            <div className="card">
              {matching.length === 0 ? (
                <Empty
                  icon={Inbox}
                  title={all.length ? "No queue has that in its name" : "There are no queues"}
                >
                  <p>Each connection on the canvas has one.</p>
                </Empty>
              ) : (
                <Table headings={HEADINGS}>
                  {matching.slice(0, MOST_ROWS).map((it) => (
                    <Row key={it.id} queue={it} status={statuses?.get(it.id)} />
                  ))}
                </Table>
              )}
              {matching.length > MOST_ROWS && (
                <p className="hint">
                  These are the first {MOST_ROWS} of {count(matching.length)}.
                </p>
              )}
            </div>
          );
        }}
      </Loaded>
    </Page>
  );
}

function Row({ queue, status }: { queue: Queue; status?: ConnectionStatus }) {
  const cluster = useCluster();
  const uses = [status?.percentUseCount, status?.percentUseBytes].filter((it) => it !== undefined);
  const use = uses.length > 0 ? Math.max(...uses) : undefined;
  return (
    <tr>
      <td className="text">
        <a href={link("queue", { id: queue.id })}>{queue.name}</a>{" "}
        {queue.kind !== "connection" && <span className="badge warning">{KIND_NAMES[queue.kind]}</span>}
        {status?.backPressure && <span className="badge critical">Full</span>}
        {status?.course && !cluster && (
          <span className={`badge ${status.course.fullIn ? "warning" : "good"}`}>
            {courseInWords(status)}
          </span>
        )}
      </td>
      <td className="number">{count(queue.count)}</td>
      <td className="number">{size(queue.bytes)}</td>
      {status ? (
        <>
          <td className="gauged">
            {use === undefined ? "No limit" : `${use}%`}
            <Gauge label="Back pressure" share={shareOf(use)} />
          </td>
          <td className="gauged">
            {size(status.estimatedHeapBytes)} of {size(status.metadataHeapSwapBudgetBytes)}
            <HeapGauge status={status} />
          </td>
          <td className="number">{percent(status.flowFilesSwapped, status.flowFilesQueued)}</td>
          <td className="number">{count(status.flowFilesIn)}</td>
          <td className="number">{count(status.flowFilesOut)}</td>
        </>
      ) : (
        <td colSpan={5} />
      )}
    </tr>
  );
}
