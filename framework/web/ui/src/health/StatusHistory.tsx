import { useState } from "react";
import { path } from "../api/client";
import type { Kind } from "../api/flow";
import { onNode } from "../api/cluster";
import { useLive } from "../api/queries";
import { Chart } from "../kit/Chart";
import { Options, type Choice } from "../kit/fields";
import { briefCount, size, span } from "../kit/format";
import { Loaded } from "../kit/parts";

const FORMATS = { COUNT: briefCount, DATA_SIZE: size, DURATION: span };

interface HistoryEntity {
  statusHistory: {
    fieldDescriptors: { field: string; label: string; formatter: keyof typeof FORMATS }[];
    aggregateSnapshots: { timestamp: number; statusMetrics: Record<string, number> }[];
  };
}

export function StatusHistory({ kind, id, node }: { kind: Kind; id: string; node?: string }) {
  const [field, setField] = useState(kind === "processors" ? "outputCount" : "queuedCount");
  const query = useLive(
    onNode(path`/flow/${kind}/${id}/status/history`, node),
    (reply: HistoryEntity) => reply.statusHistory,
    15_000,
  );
  return (
    <Loaded query={query}>
      {({ fieldDescriptors, aggregateSnapshots }) => {
        const { label = "", formatter = "COUNT" } = fieldDescriptors.find((it) => it.field === field) ?? {};
        return (
          <div className="history">
            <select aria-label="Figure" value={field} onChange={(event) => setField(event.target.value)}>
              <Options choices={fieldDescriptors.map((it): Choice => [it.field, it.label])} value={field} />
            </select>
            <Chart
              label={`${label} over time`}
              times={aggregateSnapshots.map((it) => it.timestamp)}
              series={[{ name: label, values: aggregateSnapshots.map((it) => it.statusMetrics[field] ?? 0) }]}
              format={FORMATS[formatter]}
            />
          </div>
        );
      }}
    </Loaded>
  );
}
