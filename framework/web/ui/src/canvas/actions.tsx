/** What can be done to what is selected. The inspector and the context menu both offer it. */

import {
  Ban,
  ChartLine,
  Database,
  Download,
  Eraser,
  FolderOpen,
  List,
  Minus,
  OctagonX,
  Play,
  Power,
  Settings,
  Spline,
  Square,
  StepForward,
  Trash2,
  Waypoints,
  type LucideIcon,
} from "lucide-react";
import { path, send } from "../api/client";
import { setState, update } from "../api/edits";
import { nameOf, type Drawing, type Drawn, type Part } from "../api/flow";
import type { Statuses } from "../api/status";
import { download } from "../api/transfers";
import { configure } from "../editors/configure";
import { CreateConnection } from "../editors/ConnectionDialog";
import { StateDialog } from "../editors/StateDialog";
import { StatusHistory } from "../health/StatusHistory";
import { Dialog, openDialog } from "../kit/dialogs";
import { confirm } from "../kit/FormDialog";
import { attempt } from "../kit/notices";
import { go, link } from "../kit/route";
import { RemovalDialog } from "../queues/RemovalDialog";
import { LONG_TASK_MILLIS } from "./cards";
import { Deletion, GroupStart } from "./confirmations";

export interface Action {
  label: string;
  icon: LucideIcon;
  run: () => void;
  /** Whether the read-only login may use it. */
  isHarmless?: boolean;
}

/** What a double click or Enter does. */
export function open(part: Drawn) {
  if (part.kind === "process-groups") go(link("flow", { group: part.id }));
  else configure(part);
}

export function askToDelete(parts: Drawn[], drawing: Drawing) {
  openDialog(<Deletion parts={parts} drawing={drawing} />);
}

/** One click too many would start or stop the whole flow, and nothing records what ran before. */
function schedulingOfGroup(group: Part<"process-groups">): Action[] {
  const text = `Stop all that runs in “${nameOf(group)}” and in the groups inside it?`;
  const stop = () => confirm("Stop All", "Stop", text, () => setState(group, "STOPPED"));
  return [
    { label: "Start all", icon: Play, run: () => openDialog(<GroupStart group={group} />) },
    ...(group.component.runningCount > 0 ? [{ label: "Stop all", icon: Square, run: stop }] : []),
  ];
}

function scheduling(parts: Drawn[]): Action[] {
  const stateOf = ({ component }: Drawn) => ("state" in component ? component.state : undefined);
  const to = (label: string, icon: LucideIcon, state: string, applies: (part: Drawn) => boolean) => {
    const targets = parts.filter(applies);
    const change = async () => {
      for (const part of targets) await setState(part, state);
    };
    return targets.length > 0 ? [{ label, icon, run: () => void attempt(change) }] : [];
  };
  const isGroupOr = (state: string) => (it: Drawn) => it.kind === "process-groups" || stateOf(it) === state;
  return [
    ...to("Start", Play, "RUNNING", isGroupOr("STOPPED")),
    ...to("Stop", Square, "STOPPED", isGroupOr("RUNNING")),
    ...to("Run once", StepForward, "RUN_ONCE", (it) => it.kind === "processors" && stateOf(it) === "STOPPED"),
    ...to("Enable", Power, "STOPPED", (it) => stateOf(it) === "DISABLED"),
    ...to("Disable", Ban, "DISABLED", (it) => stateOf(it) === "STOPPED"),
  ];
}

function forOne(part: Drawn, drawing: Drawing, statuses: Statuses | undefined): Action[] {
  const [{ id, kind }, name, actions] = [part, nameOf(part), [] as Action[]];
  const offer = (when: boolean, label: string, icon: LucideIcon, run: () => void, isHarmless = false) => {
    if (when) actions.push({ label, icon, run, isHarmless });
  };
  const [isProcessor, isGroup, isConnection] = [
    kind === "processors",
    kind === "process-groups",
    kind === "connections",
  ];
  const isRunning = part.kind === "processors" && part.component.state === "RUNNING";
  const tasks = statuses?.processors.get(id)?.runningTaskMillis ?? [];
  const isHanging = tasks.some((millis) => !isRunning || millis > LONG_TASK_MILLIS);
  const queued = statuses?.connections.get(id)?.flowFilesQueued ?? 0;
  const isSource = id !== drawing.id && !isConnection && kind !== "labels" && kind !== "output-ports";

  offer(isHanging, "Terminate", OctagonX, () => {
    const text = `“${name}” stops at once. What it has taken returns to its queues, and its tasks can commit nothing more.`;
    confirm("Terminate", "Terminate", text, async () => {
      if (isRunning) await setState(part, "STOPPED");
      await send("DELETE", path`/processors/${id}/threads`);
    });
  });
  offer(isGroup && id !== drawing.id, "Enter group", FolderOpen, () => open(part), true);
  offer(isConnection, "List queue", List, () => go(link("queue", { id })));
  offer(queued > 0, "Empty queue", Eraser, () => {
    const queue = { id, name, kind: "connection" as const, count: queued };
    openDialog(<RemovalDialog verb="Drop" queue={queue} select={{ attributes: {} }} />);
  });
  offer(kind !== "funnels", "Configure", Settings, () => configure(part), true);
  offer(isSource, "Connect to…", Spline, () => openDialog(<CreateConnection group={drawing.id} from={id} />));
  offer(isProcessor, "Provenance", Waypoints, () => go(link("provenance", { ProcessorID: id })));
  if (part.kind === "processors")
    offer(true, "View state", Database, () => openDialog(<StateDialog part={part} />));
  const history = (
    <Dialog title="Status History" subtitle={name} isWide>
      <div className="dialog-body">
        <StatusHistory kind={kind} id={id} />
      </div>
    </Dialog>
  );
  offer(isProcessor || isGroup || isConnection, "History", ChartLine, () => openDialog(history), true);
  const isBent = part.kind === "connections" && part.component.bends.length > 0;
  offer(isBent, "Straighten", Minus, () => void attempt(() => update(part, { bends: [], labelIndex: 0 })));
  const save = () => void attempt(() => download(path`/process-groups/${id}/download`));
  offer(isGroup, "NiFi JSON", Download, save, true);
  return actions;
}

/** `parts` may be the group that is drawn. */
export function actionsFor(parts: Drawn[], drawing: Drawing, statuses: Statuses | undefined): Action[] {
  const [first] = parts;
  if (!first) return [];
  const deletion = { label: "Delete", icon: Trash2, run: () => askToDelete(parts, drawing) };
  return [
    ...(parts.length === 1 && first.kind === "process-groups" ? schedulingOfGroup(first) : scheduling(parts)),
    ...(parts.length === 1 ? forOne(first, drawing, statuses) : []),
    ...(first.id === drawing.id ? [] : [deletion]),
  ];
}
