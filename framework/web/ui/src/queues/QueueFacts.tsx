import { useCluster } from "../api/cluster";
import type { Connection } from "../api/flow";
import type { ConnectionStatus } from "../api/status";
import { originOf } from "../editors/BudgetField";
import { amount, count, size, span } from "../kit/format";
import { Facts } from "../kit/parts";
import { parseSize } from "../kit/units";

/** That of the figures in a status. */
const WINDOW_MILLIS = 300_000;

/** When it will be full or empty, if the last five minutes are typical. */
function course(status: ConnectionStatus, connection: Connection): string | undefined {
  const [gain, byteGain] = [status.flowFilesIn - status.flowFilesOut, status.bytesIn - status.bytesOut];
  const until = (room: number, growth: number) =>
    room > 0 && growth > 0 ? (room / growth) * WINDOW_MILLIS : Infinity;
  const full = Math.min(
    until(connection.backPressureObjectThreshold - status.flowFilesQueued, gain),
    until((parseSize(connection.backPressureDataSizeThreshold) ?? 0) - status.bytesQueued, byteGain),
  );
  const empty = until(status.flowFilesQueued, -gain);
  if (status.backPressure) return undefined;
  if (full < Infinity) return `Full in ${span(full)}`;
  return empty < Infinity ? `Empty in ${span(empty)}` : undefined;
}

export function QueueFacts({ connection, status }: { connection: Connection; status: ConnectionStatus }) {
  const { metadataHeapSwapBudget: own, inheritedMetadataHeapSwapBudget: inherited } = connection;
  const cluster = useCluster();
  const facts = {
    "In, 5 min": amount(status.flowFilesIn, status.bytesIn),
    "Out, 5 min": amount(status.flowFilesOut, status.bytesOut),
    // A cluster's figures are sums, but each node fills by itself.
    "At that rate": cluster ? undefined : course(status, connection),
    Limits: cluster && "They hold for each node",
    "Swap budget": own ? `${own}, its own` : `${inherited.value}, from ${originOf(inherited)}`,
    Swapped: count(status.flowFilesSwapped),
    "Holds on disk": size(status.pinnedContentBytes),
  };
  return <Facts facts={facts} />;
}
