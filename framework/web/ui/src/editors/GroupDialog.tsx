import { update } from "../api/edits";
import type { Part } from "../api/flow";
import { useParameterContexts } from "../api/queries";
import { SelectField, TextArea, TextField, useDraft, type Choice } from "../kit/fields";
import { FormDialog } from "../kit/FormDialog";
import { checkPeriod, checkSize } from "../kit/units";
import { LimitFields, limitsOf, textsOf } from "./LimitFields";

export function GroupDialog({ part }: { part: Part<"process-groups"> }) {
  const group = part.component;
  const contexts = useParameterContexts().data?.map((it): Choice => [it.id, it.component.name]) ?? [];
  const { changes, bind } = useDraft({
    ...group,
    parameterContext: group.parameterContext?.id ?? "",
    ownLimits: textsOf(group.ownLimits),
    defaultMetadataHeapSwapBudget: group.defaultMetadataHeapSwapBudget ?? "",
    storageQuota: group.storageQuota ?? "",
    provenanceRetention: group.provenanceRetention ?? "",
  });
  const submit = () =>
    update(part, {
      ...changes,
      parameterContext:
        changes.parameterContext === undefined ? undefined : { id: changes.parameterContext || null },
      ownLimits: limitsOf(changes.ownLimits),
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
        <LimitFields
          areDefaults
          limits={bind("ownLimits")}
          budget={bind("defaultMetadataHeapSwapBudget")}
          inherited={{ limits: group.inheritedLimits, budget: group.inheritedDefaultMetadataHeapSwapBudget }}
        />
      </div>
    </FormDialog>
  );
}
