import { create, update } from "../api/edits";
import { MASK, type Parameter, type Part } from "../api/flow";
import { useParameterContexts } from "../api/queries";
import { Checkbox, TextArea, TextField, useDraft, type Choice } from "../kit/fields";
import { plural } from "../kit/format";
import { FormDialog } from "../kit/FormDialog";
import { OrderedChoice } from "../kit/OrderedChoice";
import { SECRET_IS_SET } from "./PropertyFields";

type Context = Part<"parameter-contexts">;

/** Without `part`, it makes a new one. */
export function ParameterContextDialog({ part }: { part?: Context }) {
  const others = useParameterContexts().data?.filter((it) => it.id !== part?.id) ?? [];
  const { values, bind } = useDraft({
    name: part?.component.name ?? "",
    description: part?.component.description ?? "",
    inherited: part?.component.inheritedParameterContexts.map((it) => it.id) ?? [],
  });
  const { inherited, ...own } = values;
  const fields = { ...own, inheritedParameterContexts: inherited.map((id) => ({ id })) };
  return (
    <FormDialog
      title={`${part ? "Edit" : "Add"} Parameter Context`}
      action={part ? "Apply" : "Add"}
      onSubmit={() => (part ? update(part, fields) : create("parameter-contexts", "", fields))}
    >
      <TextField label="Name" required {...bind("name")} />
      <TextArea label="Description" {...bind("description")} />
      {others.length > 0 && (
        <OrderedChoice
          label="Inherits from"
          hint="Its own parameters come first, and then those of these, in order."
          choices={others.map((it): Choice => [it.id, it.component.name])}
          {...bind("inherited")}
        />
      )}
    </FormDialog>
  );
}

/** Without `parameter`, it adds one. */
export function ParameterDialog({ context, parameter }: { context: Context; parameter?: Parameter }) {
  const isHidden = parameter?.sensitive && parameter.value === MASK;
  const { values, changes, bind } = useDraft({
    name: parameter?.name ?? "",
    value: isHidden ? "" : (parameter?.value ?? ""),
    description: parameter?.description ?? "",
    sensitive: parameter?.sensitive ?? false,
  });
  const name = values.name.trim();
  const users = parameter?.referencingComponents.length ?? 0;
  const isTaken = (text: string) =>
    context.component.parameters.some((it) => it.parameter.name === text.trim());
  // A value that is not sent stays, also if it comes from the environment or from a file.
  const fields = parameter ? { ...values, name: parameter.name, value: changes.value } : { ...values, name };
  return (
    <FormDialog
      title={parameter ? "Edit Parameter" : "Add Parameter"}
      subtitle={parameter?.name ?? context.component.name}
      action={parameter ? "Apply" : "Add"}
      note={users > 0 && `A new value restarts what uses it: ${plural(users, "component")}.`}
      onSubmit={() => update(context, { parameters: [{ parameter: fields }] })}
    >
      {!parameter && (
        <>
          <TextField
            label="Name"
            required
            check={(text) => (isTaken(text) ? "There is one of that name." : undefined)}
            {...bind("name")}
          />
          <Checkbox label="Sensitive: stored encrypted, and never shown again" {...bind("sensitive")} />
        </>
      )}
      {values.sensitive ? (
        <TextField
          label="Value"
          type="password"
          autoComplete="new-password"
          placeholder={isHidden ? SECRET_IS_SET : ""}
          {...bind("value")}
        />
      ) : (
        <TextArea label="Value" {...bind("value")} />
      )}
      <TextField label="Description" {...bind("description")} />
    </FormDialog>
  );
}
