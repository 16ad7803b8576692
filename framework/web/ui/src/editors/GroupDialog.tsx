import { update } from "../api/edits";
import type { Part } from "../api/flow";
import { useParameterContexts } from "../api/queries";
import { SelectField, TextArea, TextField, useDraft, type Choice } from "../kit/fields";
import { FormDialog } from "../kit/FormDialog";
import { checkCount, checkPeriod, checkSize, parseCount } from "../kit/units";
import { BudgetField } from "./BudgetField";

export function GroupDialog({ part }: { part: Part<"process-groups"> }) {
  const group = part.component;
  const contexts = useParameterContexts().data?.map((it): Choice => [it.id, it.component.name]) ?? [];
  const { changes, bind } = useDraft({
    ...group,
    parameterContext: group.parameterContext?.id ?? "",
    defaultBackPressureObjectThreshold: String(group.defaultBackPressureObjectThreshold),
    defaultMetadataHeapSwapBudget: group.defaultMetadataHeapSwapBudget ?? "",
    storageQuota: group.storageQuota ?? "",
    provenanceRetention: group.provenanceRetention ?? "",
  });
  const submit = () =>
    update(part, {
      ...changes,
      parameterContext:
        changes.parameterContext === undefined ? undefined : { id: changes.parameterContext || null },
      defaultBackPressureObjectThreshold: parseCount(changes.defaultBackPressureObjectThreshold),
    });
  return (
    <FormDialog
      title="Edit Process Group"
      note="Defaults apply at once to connections that set nothing themselves."
      isWide
      onSubmit={submit}
    >
      <div className="columns">
        <div className="stack">
          <TextField label="Name" required {...bind("name")} />
          <SelectField
            label="Parameter Context"
            choices={[["", "None"], ...contexts]}
            {...bind("parameterContext")}
          />
          <TextField
            label="Storage Quota"
            placeholder="None"
            hint="The group's sources pause when what they have queued is this large."
            check={checkSize}
            {...bind("storageQuota")}
          />
          <TextField
            label="Provenance Retention"
            placeholder="Inherited"
            check={checkPeriod}
            {...bind("provenanceRetention")}
          />
          <TextArea label="Comments" {...bind("comments")} />
        </div>
        <div className="stack">
          <TextField
            label="Default FlowFile Expiration"
            check={checkPeriod}
            {...bind("defaultFlowFileExpiration")}
          />
          <div className="columns">
            <TextField
              label="Default Object Threshold"
              check={checkCount}
              {...bind("defaultBackPressureObjectThreshold")}
            />
            <TextField
              label="Default Size Threshold"
              check={checkSize}
              {...bind("defaultBackPressureDataSizeThreshold")}
            />
          </div>
          <BudgetField
            label="Default Metadata Heap Swap Budget"
            inherited={group.inheritedDefaultMetadataHeapSwapBudget}
            {...bind("defaultMetadataHeapSwapBudget")}
          />
        </div>
      </div>
    </FormDialog>
  );
}
