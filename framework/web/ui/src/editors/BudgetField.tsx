import { useCluster } from "../api/cluster";
import type { InheritedBudget } from "../api/flow";
import { useDiagnostics } from "../api/queries";
import { Button } from "../kit/Button";
import { TextField, type Bound } from "../kit/fields";
import { size } from "../kit/format";
import { checkSize, parseSize } from "../kit/units";

export function originOf({ source, groupName }: InheritedBudget): string {
  return source === "GROUP" ? `the group “${groupName ?? ""}”` : "the node's settings";
}

interface Props extends Bound<string> {
  label: string;
  inherited: InheritedBudget;
}

/** A swap budget. It is inherited while it is empty. */
export function BudgetField({ inherited, ...field }: Props) {
  const nodeBudget = useDiagnostics(useCluster()?.nodeId).data?.maxHeapBytes ?? Infinity;
  const isOwn = field.value.trim() !== "";
  const hint = (
    <>
      <p className="origin">
        {isOwn ? "In place of" : "Inherits"} <strong>{inherited.value}</strong> from {originOf(inherited)}.
      </p>
      {(parseSize(field.value) ?? 0) > nodeBudget && (
        <p className="caution">
          The node has {size(nodeBudget)} for all queues, so it will swap sooner than that.
        </p>
      )}
      <p>
        How much FlowFile metadata, such as attributes, a queue keeps in memory. The rest is swapped to disk
        and keeps its order. Content does not count, and the source is not paused.
      </p>
    </>
  );
  return (
    <div className="budget">
      <TextField
        {...field}
        check={checkSize}
        placeholder={`${inherited.value} (inherited)`}
        hint={hint}
        beside={<Button label="Clear" disabled={!isOwn} onClick={() => field.onChange("")} />}
      />
    </div>
  );
}
