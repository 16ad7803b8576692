import { update } from "../api/edits";
import type { Part } from "../api/flow";
import { SelectField, TextArea, TextField, useDraft } from "../kit/fields";
import { shortType } from "../kit/format";
import { FormDialog } from "../kit/FormDialog";
import { BULLETIN_LEVELS, PropertyFields } from "./PropertyFields";

export function ServiceDialog({ part }: { part: Part<"controller-services"> }) {
  const { component } = part;
  const { changes, bind } = useDraft(component);
  return (
    <FormDialog
      title="Edit Controller Service"
      subtitle={shortType(component.type)}
      note={component.state !== "DISABLED" && "Only a disabled service can be changed."}
      onSubmit={() => update(part, changes)}
    >
      <div className="columns">
        <TextField label="Name" required {...bind("name")} />
        <SelectField label="Bulletin Level" choices={BULLETIN_LEVELS} {...bind("bulletinLevel")} />
      </div>
      <PropertyFields config={component} properties={bind("properties")} />
      <TextArea label="Comments" {...bind("comments")} />
    </FormDialog>
  );
}
