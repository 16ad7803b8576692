/** The limits of a connection, or a group's defaults for them. Each is inherited while it is empty. */

import type { InheritedBudget, Limits } from "../api/flow";
import { TextField, type Bound } from "../kit/fields";
import { count } from "../kit/format";
import { checkCount, checkPeriod, checkSize, parseCount } from "../kit/units";
import { BudgetField } from "./BudgetField";

export type LimitTexts = Record<keyof Limits, string>;

export function textsOf({ objectThreshold, dataSizeThreshold, expiration }: Partial<Limits>): LimitTexts {
  return {
    objectThreshold: objectThreshold?.toString() ?? "",
    dataSizeThreshold: dataSizeThreshold ?? "",
    expiration: expiration ?? "",
  };
}

export function limitsOf(texts: LimitTexts | undefined): Partial<Limits> | undefined {
  return texts && { ...texts, objectThreshold: parseCount(texts.objectThreshold.trim() || undefined) };
}

interface Props {
  areDefaults?: boolean;
  limits: Bound<LimitTexts>;
  budget: Bound<string>;
  inherited: { limits: Limits; budget: InheritedBudget };
}

export function LimitFields({ areDefaults, limits: { value, onChange }, budget, inherited }: Props) {
  const prefix = areDefaults ? "Default " : "";
  const bind = (name: keyof Limits) => {
    const other = inherited.limits[name];
    return {
      value: value[name],
      onChange: (text: string) => onChange({ ...value, [name]: text }),
      placeholder: `${typeof other === "number" ? count(other) : other} (inherited)`,
    };
  };
  return (
    <div className="stack">
      <TextField
        label={`${prefix}FlowFile Expiration`}
        hint="Older FlowFiles are dropped. 0 sec is never."
        check={checkPeriod}
        {...bind("expiration")}
      />
      <div className="columns">
        <TextField
          label={`${prefix || "Back Pressure "}Object Threshold`}
          hint="Pauses the source. 0 is no limit."
          check={(text) => (text.trim() ? checkCount(text) : undefined)}
          {...bind("objectThreshold")}
        />
        <TextField
          label={`${prefix}Size Threshold`}
          hint="Of content. 0 B is no limit."
          check={checkSize}
          {...bind("dataSizeThreshold")}
        />
      </div>
      <BudgetField label={`${prefix}Metadata Heap Swap Budget`} inherited={inherited.budget} {...budget} />
    </div>
  );
}
