/** How each kind of component is drawn. */

import { Handle, Position, type NodeTypes } from "@xyflow/react";
import {
  ArrowDown,
  Ban,
  Folder,
  Funnel,
  LogIn,
  LogOut,
  MessageSquareWarning,
  Play,
  Square,
  TriangleAlert,
} from "lucide-react";
import { createContext, Fragment, memo, use, type ReactNode } from "react";
import type { PortStatus, ProcessorStatus, RunStatus } from "../api/status";
import { briefCount, count, plural, sentence, shortType, size, span, withoutName } from "../kit/format";
import { QueueGauges } from "../queues/QueueGauges";
import type { CardData } from "./useNodes";

const STATE_ICONS = { Running: Play, Stopped: Square, Invalid: TriangleAlert, Disabled: Ban };
/** A task that has run for longer is pointed out. */
export const LONG_TASK_MILLIS = 10_000;

/** Whether the canvas is zoomed out so far that only names and counts can be read. */
export const IsFar = createContext(false);

function Near({ children }: { children: ReactNode }) {
  return use(IsFar) ? null : children;
}

/** From afar, a name such as `HandleHttpRequest` may wrap before each capital. */
function Name({ name }: { name: string }) {
  const words = use(IsFar) ? name.split(/(?<=[a-z_])(?=[A-Z])/) : [name];
  return (
    <strong title={name}>
      {words.map((word, at) => (
        <Fragment key={at}>
          {at > 0 && <wbr />}
          {word}
        </Fragment>
      ))}
    </strong>
  );
}

function StateIcon({ state = "Stopped" }: { state?: RunStatus }) {
  const Icon = STATE_ICONS[state];
  return (
    <span className={`state ${state.toLowerCase()}`} role="img" aria-label={state}>
      <Icon />
    </span>
  );
}

function Logged({ bulletin }: { bulletin: string | undefined }) {
  return (
    bulletin && (
      <span className="logged" role="img" aria-label="It has a bulletin" title={bulletin}>
        <MessageSquareWarning />
      </span>
    )
  );
}

function Outlet() {
  return (
    <Handle type="source" position={Position.Bottom} title="Drag to connect">
      <ArrowDown />
    </Handle>
  );
}

function Figures({ figures }: { figures: Record<string, string> }) {
  return (
    <dl className="figures">
      {Object.entries(figures).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

const briefAmount = (flowFiles: number, bytes: number) => `${briefCount(flowFiles)} (${size(bytes)})`;

const traffic = (status: Pick<PortStatus, "flowFilesIn" | "bytesIn" | "flowFilesOut" | "bytesOut">) => ({
  "In, 5 min": briefAmount(status.flowFilesIn, status.bytesIn),
  Out: briefAmount(status.flowFilesOut, status.bytesOut),
});

/** What a processor is doing, in one line. */
export function doing({ name, runStatus, problem, waiting, runningTaskMillis }: ProcessorStatus): string {
  const longest = Math.max(0, ...runningTaskMillis);
  if (problem)
    return `${runStatus === "Invalid" ? "Invalid" : "Cannot start"}: ${withoutName(problem, name)}`;
  if (longest > LONG_TASK_MILLIS) return `${runStatus}, and in one task for ${span(longest)}`;
  if (runningTaskMillis.length > 0 && runStatus === "Stopped") return "Stopped, once its tasks have ended";
  return waiting && runStatus === "Running" ? `Waiting: ${waiting}` : runStatus;
}

function ProcessorCard({ data: { part, status, isCulprit, bulletin } }: { data: CardData<"processors"> }) {
  const { name, type, extensionMissing } = part.component;
  const now = extensionMissing ? "Stoplog does not have this type" : status && doing(status);
  return (
    <div
      className={`tile ${isCulprit ? "culprit" : ""} ${extensionMissing ? "missing" : ""}`}
      data-state={status?.runStatus}
    >
      <header>
        <StateIcon state={status?.runStatus} />
        <div>
          <Name name={name} />
          <Near>
            <span className="muted clip">{shortType(type)}</span>
          </Near>
        </div>
        <Logged bulletin={bulletin} />
        {!!status?.activeThreadCount && (
          <Near>
            <span className="badge">{plural(status.activeThreadCount, "task")}</span>
          </Near>
        )}
      </header>
      <Near>
        {status && (
          <Figures
            figures={{
              ...traffic(status),
              Tasks: `${briefCount(status.taskCount)} (${span(status.tasksDurationNanos / 1e6)})`,
            }}
          />
        )}
        <footer className={`clip ${status?.problem ? "troubled" : ""}`} title={now}>
          {isCulprit && <strong>Holding up the flow · </strong>}
          {now}
        </footer>
      </Near>
      <Outlet />
    </div>
  );
}

function GroupCard({ data: { part, status, isCulprit, bulletin } }: { data: CardData<"process-groups"> }) {
  const { name, comments, runningCount, stoppedCount, invalidCount, disabledCount } = part.component;
  const counts = {
    running: runningCount,
    stopped: stoppedCount,
    invalid: invalidCount,
    disabled: disabledCount,
  };
  const present = Object.entries(counts).filter(([, number]) => number > 0);
  return (
    <div className={`tile group ${isCulprit ? "culprit" : ""}`}>
      <header>
        <span className={`state ${invalidCount > 0 ? "invalid" : "info"}`}>
          <Folder />
        </span>
        <div>
          <Name name={name} />
          <Near>
            <span className="muted clip">{comments || "Process group"}</span>
          </Near>
        </div>
        <Logged bulletin={bulletin} />
      </header>
      <Near>
        <p className="row">
          {present.map(([state, number]) => (
            <span key={state} className={`badge ${state}`}>
              {count(number)} {state}
            </span>
          ))}
        </p>
        {status && (
          <Figures
            figures={{ ...traffic(status), Queued: briefAmount(status.flowFilesQueued, status.bytesQueued) }}
          />
        )}
        <footer className="clip">
          {isCulprit ? <strong>Something in it is holding up the flow</strong> : "Double-click to enter"}
        </footer>
      </Near>
      <Outlet />
    </div>
  );
}

function PortCard({ data: { part, status, isCulprit } }: { data: CardData<"input-ports" | "output-ports"> }) {
  const isInput = part.kind === "input-ports";
  return (
    <div
      className={`tile port ${isCulprit ? "culprit" : ""}`}
      title={sentence(part.kind.slice(0, -1).replace("-", " "))}
    >
      <StateIcon state={status?.runStatus} />
      <strong className="clip">{part.component.name}</strong>
      <Near>{isInput ? <LogIn /> : <LogOut />}</Near>
      {isInput && <Outlet />}
    </div>
  );
}

function FunnelCard({ data: { isCulprit } }: { data: CardData<"funnels"> }) {
  return (
    <div className={`tile funnel ${isCulprit ? "culprit" : ""}`} title="Funnel">
      <Funnel />
      <Outlet />
    </div>
  );
}

function LabelCard({ data: { part } }: { data: CardData<"labels"> }) {
  const { label, style } = part.component;
  const colour = /^#[\da-f]{3,8}$/i.exec(style["background-color"] ?? "")?.[0] ?? "#f2d85c";
  const fontSize = Number.parseFloat(style["font-size"] ?? "") || 12;
  return (
    <div
      className="note"
      style={{ fontSize, backgroundColor: `color-mix(in srgb, ${colour} 24%, var(--canvas))` }}
    >
      {label}
    </div>
  );
}

function ConnectionCard({ data: { part, status } }: { data: CardData<"connections"> }) {
  const { name, selectedRelationships, source, destination, parentGroupId } = part.component;
  const ports = [
    source.groupId !== parentGroupId && `from ${source.name ?? ""}`,
    destination.groupId !== parentGroupId && `to ${destination.name ?? ""}`,
  ];
  const title = [name || selectedRelationships.join(", "), ...ports].filter(Boolean).join(" · ") || "Queue";
  const look = `queue-card ${status?.backPressure ? "full" : ""} ${status?.flowFilesQueued ? "" : "idle"}`;
  if (use(IsFar)) {
    return (
      <div className={look}>
        <strong className="clip">
          {status?.flowFilesQueued ? briefCount(status.flowFilesQueued) : title}
        </strong>
      </div>
    );
  }
  return (
    <div className={look}>
      <header>
        <span className="clip" title={title}>
          {title}
        </span>
        {status?.backPressure && <span className="badge critical">Full</span>}
      </header>
      {status && <QueueGauges status={status} />}
    </div>
  );
}

export const CARDS: NodeTypes = {
  processors: memo(ProcessorCard),
  "process-groups": memo(GroupCard),
  "input-ports": memo(PortCard),
  "output-ports": memo(PortCard),
  funnels: memo(FunnelCard),
  labels: memo(LabelCard),
  connections: memo(ConnectionCard),
};
