import { useCluster } from "../api/cluster";
import type { Connection } from "../api/flow";
import type { ConnectionStatus } from "../api/status";
import { count, percent, size } from "../kit/format";
import { Gauge } from "../kit/parts";

interface Props {
  status: ConnectionStatus;
  /** With it, the thresholds are spelt out. */
  limits?: Pick<Connection, "backPressureObjectThreshold" | "backPressureDataSizeThreshold">;
}

export const shareOf = (percentUsed: number | undefined) =>
  percentUsed === undefined ? undefined : percentUsed / 100;

export function HeapGauge({ status }: { status: ConnectionStatus }) {
  const share = status.estimatedHeapBytes / Math.max(status.metadataHeapSwapBudgetBytes, 1);
  return <Gauge label="Heap against budget" share={share} tone="heap" />;
}

function Limit({ text, use }: { text: string; use: number | undefined }) {
  const where = useCluster() ? " on each node" : "";
  return use === undefined ? ", no limit" : `, full at ${text}${where}`;
}

/** A connection's two back-pressure gauges, its heap, and how much of it is swapped. */
export function QueueGauges({ status, limits }: Props) {
  const { flowFilesQueued, flowFilesSwapped, percentUseCount, percentUseBytes } = status;
  const [heap, budget] = [size(status.estimatedHeapBytes), size(status.metadataHeapSwapBudgetBytes)];
  const [[heapNumber, heapUnit], [, budgetUnit]] = [heap.split(" "), budget.split(" ")];
  return (
    <div className={`queue-gauges ${limits ? "spelt-out" : ""}`}>
      <div title="FlowFiles, against the back pressure object threshold">
        <p>
          <strong>{count(flowFilesQueued)}</strong>
          {" queued"}
          {limits && <Limit text={count(limits.backPressureObjectThreshold)} use={percentUseCount} />}
        </p>
        <Gauge label="Back pressure by count" share={shareOf(percentUseCount)} />
      </div>
      <div title="Content, against the size threshold">
        <p>
          <strong>{size(status.bytesQueued)}</strong>
          {limits && <Limit text={limits.backPressureDataSizeThreshold} use={percentUseBytes} />}
        </p>
        <Gauge label="Back pressure by size" share={shareOf(percentUseBytes)} />
      </div>
      <div title="Metadata in memory, against the swap budget">
        <p>
          Heap <span>{limits || heapUnit !== budgetUnit ? heap : heapNumber}</span>
          {limits ? " of " : "/"}
          {budget}
        </p>
        <HeapGauge status={status} />
      </div>
      <div title={`${count(flowFilesSwapped)} FlowFiles are swapped to disk`}>
        <p>
          <span>{percent(flowFilesSwapped, flowFilesQueued)}</span> swapped
        </p>
        <Gauge label="Swapped share" share={flowFilesSwapped / Math.max(flowFilesQueued, 1)} tone="swap" />
      </div>
    </div>
  );
}
