import { path } from "../api/client";
import { addressOf } from "../api/cluster";
import { useLive } from "../api/queries";
import type { ConnectionStatus } from "../api/status";
import { count, percent, size } from "../kit/format";
import { Card, Loaded, Table } from "../kit/parts";
import { HeapGauge } from "./QueueGauges";

interface NodeSnapshot {
  address: string;
  apiPort: number;
  statusSnapshot: ConnectionStatus & { flowFilesForOtherNodes: number };
}

/** What each node of a cluster holds of one connection. */
export function Partitions({ id }: { id: string }) {
  const query = useLive(
    path`/flow/connections/${id}/status?nodewise=true`,
    (reply: { connectionStatus: { nodeSnapshots: NodeSnapshot[] } }) =>
      reply.connectionStatus.nodeSnapshots.toSorted((a, b) => addressOf(a).localeCompare(addressOf(b))),
  );
  return (
    <Card title="Partitions">
      <Loaded query={query}>
        {(nodes) => (
          <Table
            headings={["Node", "#FlowFiles", "#For other nodes", "#Size", "Heap against budget", "#Swapped"]}
          >
            {nodes.map(({ statusSnapshot: status, ...node }) => (
              <tr key={addressOf(node)}>
                <td>
                  {addressOf(node)} {status.backPressure && <span className="badge critical">Full</span>}
                </td>
                <td className="number">{count(status.flowFilesQueued)}</td>
                <td className="number">{count(status.flowFilesForOtherNodes)}</td>
                <td className="number">{size(status.bytesQueued)}</td>
                <td className="gauged">
                  {size(status.estimatedHeapBytes)} of {size(status.metadataHeapSwapBudgetBytes)}
                  <HeapGauge status={status} />
                </td>
                <td className="number">{percent(status.flowFilesSwapped, status.flowFilesQueued)}</td>
              </tr>
            ))}
          </Table>
        )}
      </Loaded>
    </Card>
  );
}
