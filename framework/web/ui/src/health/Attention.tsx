import { CircleCheck } from "lucide-react";
import { useCluster } from "../api/cluster";
import { useOutlook, useUser } from "../api/queries";
import type { Alert } from "../api/status";
import { plural, sentence } from "../kit/format";
import { Callout } from "../kit/parts";
import { link, linkToComponent } from "../kit/route";

const MOST_SHOWN = 20;

/** What is wrong and why, the worst first: all of it, or what concerns one component. */
export function Attention({ about, node }: { about?: string; node?: string }) {
  const [{ data }, cluster] = [useOutlook(node), useCluster()];
  if (!data) return null;
  const raised = new Set(data.alerts.map((it) => it.subject));
  const early = data.stalls
    .filter((it) => !raised.has(it.subject))
    .map((it): Alert => ({ ...it, severity: "warning" }));
  const all = [...data.alerts, ...early].filter((it) => !about || [it.subject, it.cause?.id].includes(about));
  // Queues that are full for one cause are one matter.
  const matters = new Map<string, { alert: Alert; others: number }>();
  for (const alert of all) {
    const key = alert.cause?.id ?? alert.kind + alert.subject;
    const first = matters.get(key);
    matters.set(key, first ? { ...first, others: first.others + 1 } : { alert, others: 0 });
  }
  if (all.length === 0) {
    return (
      !about && (
        <p className="all-well">
          <CircleCheck /> No queue is full, and no alert is raised{cluster && " on this node"}.
        </p>
      )
    );
  }
  return (
    <div className="attention">
      {[...matters].slice(0, MOST_SHOWN).map(([key, { alert, others }]) => (
        <Callout key={key} tone={alert.severity} isStanding>
          <p>
            {sentence(alert.message)}.{others > 0 && ` It also holds up ${plural(others, "other queue")}.`}
          </p>
          <Leads alert={alert} here={about} />
        </Callout>
      ))}
      {matters.size > MOST_SHOWN && <p className="hint">And {matters.size - MOST_SHOWN} more.</p>}
    </div>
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
