import { useState } from "react";
import { clientId, path, send } from "../api/client";
import type { Point } from "../api/flow";
import { queries } from "../api/queries";
import { lastViews } from "../canvas/viewport";
import { Checkbox, SelectField, useDraft, type Bound, type Choice } from "../kit/fields";
import { FormDialog } from "../kit/FormDialog";
import { notify } from "../kit/notices";
import { Callout } from "../kit/parts";
import { go, link } from "../kit/route";

const WAYS: Choice[] = [
  ["group", "A new group here, stopped"],
  ["flow", "The whole flow, in place of the present one"],
];

export interface Outcome {
  version: number;
  added: number;
  changed: number;
  removed: number;
}

export function announce({ version, added, changed, removed }: Outcome) {
  notify(`The flow is at version ${version}: ${added} added, ${changed} changed, ${removed} removed.`);
}

export function OrphansCheckbox(bound: Bound<boolean>) {
  return <Checkbox label="Also remove what holds FlowFiles or state. They are kept as orphans." {...bound} />;
}

export function ImportDialog({ group, place }: { group: string; place: () => Point }) {
  const [file, setFile] = useState<File>();
  const { values, bind } = useDraft({ way: "group", allowOrphans: false });
  const replaces = values.way === "flow";

  async function submit() {
    if (!file) throw new Error("Choose a file.");
    if (replaces) {
      announce(await send<Outcome>("PUT", path`/flow/definition?allowOrphans=${values.allowOrphans}`, file));
      // The canvas starts afresh, as the new flow may lie anywhere.
      lastViews.clear();
      void queries.resetQueries({ queryKey: ["design"] });
      go(link("flow"));
      return;
    }
    const [form, { x, y }] = [new FormData(), place()];
    const fields = { file, clientId, positionX: String(x), positionY: String(y) };
    for (const [name, value] of Object.entries(fields)) form.set(name, value);
    const { id } = await send<{ id: string }>(
      "POST",
      path`/process-groups/${group}/process-groups/upload`,
      form,
    );
    go(link("flow", { group: id }));
  }

  return (
    <FormDialog
      title="Import a Flow"
      action={replaces ? "Replace and start" : "Import"}
      isDangerous={replaces}
      onSubmit={submit}
    >
      <label className="field">
        File
        <input type="file" required onChange={(event) => setFile(event.target.files?.[0])} />
        <span className="hint">Stoplog's YAML or JSON, or NiFi's flow definition or flow.json.gz.</span>
      </label>
      <SelectField label="Import it as" choices={WAYS} {...bind("way")} />
      {replaces && (
        <>
          <Callout tone="warning">
            What is new in the file starts at once, and what it lacks is removed.
          </Callout>
          <OrphansCheckbox {...bind("allowOrphans")} />
        </>
      )}
    </FormDialog>
  );
}
