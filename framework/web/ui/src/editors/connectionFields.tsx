/** A connection's order, and how it spreads over a cluster. */

import type { DocumentedType } from "../api/flow";
import { useDesign } from "../api/queries";
import { SelectField, TextField, type Choice, type Draft } from "../kit/fields";
import { shortType } from "../kit/format";
import { OrderedChoice } from "../kit/OrderedChoice";
import type { LimitTexts } from "./LimitFields";

export interface ConnectionValues {
  name: string;
  source: string;
  destination: string;
  selectedRelationships: string[];
  ownLimits: LimitTexts;
  metadataHeapSwapBudget: string;
  prioritizers: string[];
  loadBalanceStrategy: string;
  loadBalancePartitionAttribute: string;
  loadBalanceCompression: string;
}

const STRATEGIES: Choice[] = [
  ["DO_NOT_LOAD_BALANCE", "Do not load balance"],
  ["PARTITION_BY_ATTRIBUTE", "Partition by attribute"],
  ["ROUND_ROBIN", "Round robin"],
  ["SINGLE_NODE", "Single node"],
];

const COMPRESSIONS: Choice[] = [
  ["DO_NOT_COMPRESS", "Do not compress"],
  ["COMPRESS_ATTRIBUTES_ONLY", "Attributes only"],
  ["COMPRESS_ATTRIBUTES_AND_CONTENT", "Attributes and content"],
];

interface Props {
  draft: Draft<ConnectionValues>;
}

export function OrderFields({ draft: { values, bind } }: Props) {
  const prioritizers = useDesign("/flow/prioritizers", (reply: { prioritizerTypes: DocumentedType[] }) =>
    reply.prioritizerTypes.map(({ type }): Choice => [type, shortType(type)]),
  );
  return (
    <>
      <OrderedChoice
        label="Prioritizers"
        hint="The first is the strongest. With none, it is first in, first out."
        choices={prioritizers.data ?? []}
        {...bind("prioritizers")}
      />
      <SelectField label="Load Balance Strategy" choices={STRATEGIES} {...bind("loadBalanceStrategy")} />
      {values.loadBalanceStrategy !== "DO_NOT_LOAD_BALANCE" && (
        <div className="columns">
          <SelectField label="Compression" choices={COMPRESSIONS} {...bind("loadBalanceCompression")} />
          {values.loadBalanceStrategy === "PARTITION_BY_ATTRIBUTE" && (
            <TextField label="Attribute Name" required {...bind("loadBalancePartitionAttribute")} />
          )}
        </div>
      )}
    </>
  );
}
