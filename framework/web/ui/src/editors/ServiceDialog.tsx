import { update, updateRunning } from "../api/edits";
import type { Part } from "../api/flow";
import { SelectField, TextArea, TextField, useDraft } from "../kit/fields";
import { shortType } from "../kit/format";
import { FormDialog } from "../kit/FormDialog";
import { Problems } from "../kit/parts";
import { BULLETIN_LEVELS, PropertyFields } from "./PropertyFields";

export function ServiceDialog({ part }: { part: Part<"controller-services"> }) {
  const { component } = part;
  const { changes, bind } = useDraft(component);
  const isOn = component.state !== "DISABLED";
  const restarts = isOn && Object.keys(changes).length > 0;
  return (
    <FormDialog
      title="Edit Controller Service"
      subtitle={shortType(component.type)}
      action={restarts ? "Apply and restart" : "Apply"}
      note={isOn && "A change restarts it and all that uses it."}
      onSubmit={() => (restarts ? updateRunning : update)(part, changes)}
    >
      <Problems of={component} />
      <div className="columns">
        <TextField label="Name" required {...bind("name")} />
        <SelectField label="Bulletin Level" choices={BULLETIN_LEVELS} {...bind("bulletinLevel")} />
      </div>
      <PropertyFields config={component} properties={bind("properties")} />
      <TextArea label="Comments" {...bind("comments")} />
    </FormDialog>
  );
}
