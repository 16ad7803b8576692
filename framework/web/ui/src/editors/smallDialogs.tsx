/** The dialogs of ports, labels and new groups. */

import type { Label } from "../api/flow";
import { TextArea, TextField, useDraft } from "../kit/fields";
import { FormDialog } from "../kit/FormDialog";
import { checkCount, parseCount } from "../kit/units";

interface Props<T> {
  initial?: T;
  onSubmit: (fields: object) => Promise<unknown>;
}

type NameProps = Props<{ name: string; comments: string }> & { title: string; action?: string };

export function NameDialog({ initial, onSubmit, ...frame }: NameProps) {
  const { values, bind } = useDraft({ name: initial?.name ?? "", comments: initial?.comments ?? "" });
  return (
    <FormDialog {...frame} onSubmit={() => onSubmit(values)}>
      <TextField label="Name" required {...bind("name")} />
      <TextArea label="Comments" {...bind("comments")} />
    </FormDialog>
  );
}

export function LabelDialog({ initial, onSubmit }: Props<Label>) {
  const { values, bind } = useDraft({
    label: initial?.label ?? "",
    width: (initial?.width ?? 240).toFixed(),
    height: (initial?.height ?? 100).toFixed(),
  });
  const submit = () =>
    onSubmit({ ...values, width: parseCount(values.width), height: parseCount(values.height) });
  return (
    <FormDialog
      title={initial ? "Edit Label" : "Add Label"}
      action={initial ? "Apply" : "Add"}
      onSubmit={submit}
    >
      <TextArea label="Text" {...bind("label")} />
      <div className="columns">
        <TextField label="Width" check={checkCount} {...bind("width")} />
        <TextField label="Height" check={checkCount} {...bind("height")} />
      </div>
    </FormDialog>
  );
}
