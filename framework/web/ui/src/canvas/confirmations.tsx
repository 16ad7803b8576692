/** The questions before a deletion, and before a whole group starts or stops. */

import { useState } from "react";
import { path, send } from "../api/client";
import { remove, setState } from "../api/edits";
import { nameOf, type Drawing, type Drawn, type Part } from "../api/flow";
import { useQueues, useServices, useStatuses } from "../api/queries";
import { Checkbox } from "../kit/fields";
import { plural } from "../kit/format";
import { FormDialog } from "../kit/FormDialog";
import { Callout } from "../kit/parts";
import { linksOf } from "./geometry";

const MOST_OBSTACLES = 8;

/** Each part is deleted by a call of its own, so what the node would refuse halfway is looked for first. */
function useObstacles(going: Drawn[], group: string) {
  const [queues, statuses] = [useQueues(), useStatuses(group).data];
  if (!queues.isFetchedAfterMount || !statuses) return undefined;
  const counts = new Map(queues.data?.map((it) => [it.id, it.count]));
  const obstacles = going.flatMap((part) => {
    const { id, kind, component } = part;
    const held = statuses.groups.get(id)?.flowFilesQueued ?? counts.get(id);
    const isRunning =
      kind === "process-groups"
        ? component.runningCount > 0
        : "state" in component && component.state === "RUNNING";
    const ends = kind === "connections" ? [component.source, component.destination] : [];
    const running = ends.filter((it) => it.running && it.type !== "FUNNEL").map((it) => it.name);
    return [
      ...[...running, ...(isRunning ? [nameOf(part)] : [])].map((name) => `“${name ?? ""}” is running.`),
      ...(held ? [`“${nameOf(part)}” holds ${plural(held, "FlowFile")}.`] : []),
    ];
  });
  return [...new Set(obstacles)];
}

export function Deletion({ parts, drawing }: { parts: Drawn[]; drawing: Drawing }) {
  const ids = new Set(parts.map((it) => it.id));
  const links = linksOf(drawing).filter(({ id, from, to }) => [id, from, to].some((it) => ids.has(it)));
  const attached = new Set(links.map((it) => it.id));
  const going = [
    ...drawing.parts.filter((it) => attached.has(it.id)),
    ...parts.filter((it) => !attached.has(it.id)),
  ];
  const more = going.length - parts.length;
  const what = parts.length === 1 && parts[0] ? `“${nameOf(parts[0])}”` : plural(parts.length, "component");
  const obstacles = useObstacles(going, drawing.id);
  async function submit() {
    for (const part of going) await remove(part);
  }
  return (
    <FormDialog
      title="Delete"
      action="Delete"
      isDangerous
      isBarred={obstacles?.length !== 0}
      onSubmit={submit}
    >
      <p>
        Delete {what}
        {more > 0 && `, with ${plural(more, "connection")}`}? Rolling back to an earlier version restores the
        design, but not a processor's state.
      </p>
      {!!obstacles?.length && (
        <Callout tone="warning">
          <strong>First stop what runs, and empty what holds FlowFiles.</strong>
          <p>{obstacles.slice(0, MOST_OBSTACLES).join("\n")}</p>
        </Callout>
      )}
    </FormDialog>
  );
}

export function GroupStart({ group }: { group: Part<"process-groups"> }) {
  const { id, component } = group;
  const services = useServices(id, { withOuter: false }).data;
  const disabled = services?.filter((it) => it.component.state === "DISABLED").length ?? 0;
  const [enables, setEnables] = useState(true);
  async function submit() {
    if (disabled > 0 && enables)
      await send("PUT", path`/flow/process-groups/${id}/controller-services`, { state: "ENABLED" });
    await setState(group, "RUNNING");
  }
  return (
    <FormDialog
      title="Start All"
      subtitle={component.name}
      action="Start"
      isBarred={!services}
      onSubmit={submit}
    >
      <p>
        Start the processors and ports in this group and in the groups inside it? What is disabled or invalid
        is left out.
      </p>
      {disabled > 0 && (
        <Checkbox
          label={`First enable its ${plural(disabled, "disabled service")}`}
          value={enables}
          onChange={setEnables}
        />
      )}
    </FormDialog>
  );
}
