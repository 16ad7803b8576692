import { useCluster } from "../api/cluster";
import type { Connection } from "../api/flow";
import type { ConnectionStatus } from "../api/status";
import { originOf } from "../editors/BudgetField";
import { amount, count, size, span } from "../kit/format";
import { Facts } from "../kit/parts";

export function courseInWords({ course }: ConnectionStatus): string | undefined {
  if (course?.fullIn) return `Full in ${span(course.fullIn)}`;
  return course?.emptyIn ? `Empty in ${span(course.emptyIn)}` : undefined;
}

export function QueueFacts({ connection, status }: { connection: Connection; status: ConnectionStatus }) {
  const { metadataHeapSwapBudget: own, inheritedMetadataHeapSwapBudget: inherited } = connection;
  const cluster = useCluster();
  const each = cluster ? " on each node" : "";
  const facts = {
    "In, 5 min": amount(status.flowFilesIn, status.bytesIn),
    "Out, 5 min": amount(status.flowFilesOut, status.bytesOut),
    // A cluster's figures are sums, but each node fills by itself.
    "At this rate": cluster ? undefined : courseInWords(status),
    "Swap budget": own ? `${own}${each}, its own` : `${inherited.value}${each}, from ${originOf(inherited)}`,
    Swapped: count(status.flowFilesSwapped),
    "Holds on disk": size(status.pinnedContentBytes),
  };
  return <Facts facts={facts} />;
}
