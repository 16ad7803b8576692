import { CircleCheck } from "lucide-react";
import { useOutlook, useUser } from "../api/queries";
import type { Alert } from "../api/status";
import { sentence } from "../kit/format";
import { Callout } from "../kit/parts";
import { link, linkToComponent } from "../kit/route";

const MOST_SHOWN = 20;

/** What is wrong and why, the worst first: all of it, or what concerns one component. */
export function Attention({ about }: { about?: string }) {
  const { data } = useOutlook();
  if (!data) return null;
  const raised = new Set(data.alerts.map((it) => it.subject));
  const early = data.stalls
    .filter((it) => !raised.has(it.subject))
    .map((it): Alert => ({ ...it, severity: "warning" }));
  const all = [...data.alerts, ...early].filter((it) => !about || [it.subject, it.cause?.id].includes(about));
  if (all.length === 0) {
    return (
      !about && (
        <p className="all-well">
          <CircleCheck /> Nothing is stuck, and no alert is raised.
        </p>
      )
    );
  }
  return (
    <div className="attention">
      {all.slice(0, MOST_SHOWN).map((alert) => (
        <Callout key={alert.kind + alert.subject} tone={alert.severity} isStanding>
          <p>{sentence(alert.message)}.</p>
          <Leads alert={alert} here={about} />
        </Callout>
      ))}
      {all.length > MOST_SHOWN && <p className="hint">And {all.length - MOST_SHOWN} more.</p>}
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
