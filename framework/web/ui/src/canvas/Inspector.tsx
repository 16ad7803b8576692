/** The panel beside the canvas: what is selected, or else how the flow is doing. */

import { nameOf, type Drawn, type Part } from "../api/flow";
import { useBulletins } from "../api/queries";
import type { ConnectionStatus, GroupStatus, ProcessorStatus, Statuses } from "../api/status";
import { Attention } from "../health/Attention";
import { Bulletins } from "../health/Bulletins";
import { TimeLeft } from "../health/TimeLeft";
import { Troubled } from "../health/Troubled";
import { Button } from "../kit/Button";
import { amount, count, plural, sentence, shortType, size } from "../kit/format";
import { Facts, Problems } from "../kit/parts";
import { QueueFacts } from "../queues/QueueFacts";
import { QueueGauges } from "../queues/QueueGauges";
import type { Action } from "./actions";
import { doing } from "./cards";

interface Props {
  group: string;
  parts: Drawn[];
  statuses: Statuses | undefined;
  actions: Action[];
}

export function Inspector({ group, parts, statuses, actions }: Props) {
  const part = parts.length === 1 ? parts[0] : undefined;
  const bulletins = useBulletins().data?.filter((it) => it.sourceId === part?.id) ?? [];
  const kind =
    part?.kind === "processors" ? shortType(part.component.type) : part?.kind.slice(0, -1).replace("-", " ");
  return (
    <aside className="inspector" aria-label="Inspector">
      <header>
        <h2>{part ? nameOf(part) : plural(parts.length, "component")}</h2>
        <p className="muted">{sentence(kind ?? "")}</p>
      </header>
      <div className="actions">
        {actions.map(({ label, icon, run }) => (
          <Button key={label} label={label} icon={icon} onClick={run} />
        ))}
      </div>
      {part && "validationErrors" in part.component && <Problems of={part.component} />}
      {part?.id === group && (
        <>
          <h3>Needs attention</h3>
          <Attention />
          <Troubled statuses={statuses} />
          <h3>Time left</h3>
          <TimeLeft statuses={statuses} />
          <h3>In this group</h3>
        </>
      )}
      {part && part.id !== group && <Attention about={part.id} />}
      {part?.kind === "process-groups" && <GroupFacts part={part} status={statuses?.groups.get(part.id)} />}
      {part?.kind === "processors" && (
        <ProcessorFacts part={part} status={statuses?.processors.get(part.id)} />
      )}
      {part?.kind === "connections" && (
        <ConnectionFacts part={part} status={statuses?.connections.get(part.id)} />
      )}
      {part && bulletins.length > 0 && <Bulletins bulletins={bulletins} />}
    </aside>
  );
}

function GroupFacts({ part: { component }, status }: { part: Part<"process-groups">; status?: GroupStatus }) {
  const facts = {
    Queued: status && amount(status.flowFilesQueued, status.bytesQueued),
    Running: count(component.runningCount),
    Stopped: count(component.stoppedCount),
    Invalid: count(component.invalidCount),
    Disabled: count(component.disabledCount),
    Parameters: component.parameterContext?.component.name,
    "Storage quota": component.storageQuota,
    Comments: component.comments,
  };
  return <Facts facts={facts} />;
}

function ProcessorFacts({ part, status }: { part: Part<"processors">; status?: ProcessorStatus }) {
  const { config } = part.component;
  const facts = {
    Now: status && (status.runStatus === "Invalid" ? "Invalid" : doing(status)),
    "In, 5 min": status && amount(status.flowFilesIn, status.bytesIn),
    "Out, 5 min": status && amount(status.flowFilesOut, status.bytesOut),
    "Read, written": status && `${size(status.bytesRead)}, ${size(status.bytesWritten)}`,
    Schedule: config.schedulingPeriod,
    Comments: config.comments,
    Identifier: <code>{part.id}</code>,
  };
  return <Facts facts={facts} />;
}

function ConnectionFacts({ part, status }: { part: Part<"connections">; status?: ConnectionStatus }) {
  return (
    status && (
      <>
        <QueueGauges status={status} limits={part.component} />
        <QueueFacts connection={part.component} status={status} />
      </>
    )
  );
}
