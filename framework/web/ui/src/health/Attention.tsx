import { CircleCheck } from "lucide-react";
import { useCluster } from "../api/cluster";
import { useConcerns, useUser } from "../api/queries";
import type { Alert } from "../api/status";
import { plural, sentence } from "../kit/format";
import { Callout } from "../kit/parts";
import { link, linkToComponent } from "../kit/route";
import { identity, isOfAbsentNode } from "./alerts";

const MOST_SHOWN = 20;

/** What is wrong and why, the worst first: all of it, or what concerns one component. */
export function Attention({ about }: { about?: string }) {
  const [{ data }, cluster] = [useConcerns(), useCluster()];
  if (!data) return null;
  const raised = new Set(data.alerts.map((it) => it.subject));
  const early = data.stalls
    .filter((it) => !raised.has(it.subject))
    .map((it): Alert => ({ ...it, severity: "warning" }));
  const all = [...data.alerts, ...early].filter((it) => !about || [it.subject, it.cause?.id].includes(about));
  // Queues that are full for one cause are one matter, on however many nodes.
  const matters = new Map<string, [Alert, ...Alert[]]>();
  for (const alert of all) {
    const key = alert.cause?.id ?? identity(alert);
    matters.set(key, [...(matters.get(key) ?? []), alert] as [Alert, ...Alert[]]);
  }
  const absent = cluster ? cluster.totalNodeCount - cluster.connectedNodeCount : 0;
  const gaps = [
    ...(absent > 0 && !all.some(isOfAbsentNode)
      ? [`${plural(absent, "node")} of the cluster ${absent > 1 ? "are" : "is"} not connected`]
      : []),
    ...(data.unanswered ?? []),
  ].filter(() => !about);
  if (all.length + gaps.length === 0) {
    return (
      !about && (
        <p className="all-well">
          <CircleCheck /> No queue is full, and no alert is raised.
        </p>
      )
    );
  }
  return (
    <div className="attention">
      {gaps.map((text) => (
        <Callout key={text} tone="warning">
          {sentence(text)}.
        </Callout>
      ))}
      {[...matters].slice(0, MOST_SHOWN).map(([key, alerts]) => (
        <Matter key={key} alerts={alerts} here={about} />
      ))}
      {matters.size > MOST_SHOWN && <p className="hint">And {matters.size - MOST_SHOWN} more.</p>}
    </div>
  );
}

function Matter({ alerts, here }: { alerts: [Alert, ...Alert[]]; here?: string }) {
  const [first] = alerts;
  const others = new Set(alerts.map((it) => it.subject)).size - 1;
  const nodes = [...new Set(alerts.flatMap((it) => it.clusterNodeAddress ?? []))];
  return (
    <Callout tone={first.severity} isStanding>
      <p>
        {nodes.length === 0 || isOfAbsentNode(first)
          ? sentence(first.message)
          : `On ${nodes.length > 1 ? plural(nodes.length, "node") : nodes.join()}, ${first.message}`}
        .{others > 0 && ` It also holds up ${plural(others, "other queue")}.`}
      </p>
      <Leads alert={first} here={here} />
    </Callout>
  );
}

function Leads({ alert: { kind, subject, subjectName, cause }, here }: { alert: Alert; here?: string }) {
  const { isOperator } = useUser();
  const culprit =
    cause ?? (["source_paused", "dead_letters"].includes(kind) && { id: subject, name: subjectName });
  const hasQueue = ["back_pressure", "dead_letters", "orphans"].includes(kind);
  return (
    <p className="row wrap">
      {culprit && culprit.id !== here && <a href={linkToComponent(culprit.id)}>Go to {culprit.name}</a>}
      {hasQueue && isOperator && subject !== here && <a href={link("queue", { id: subject })}>List queue</a>}
    </p>
  );
}
