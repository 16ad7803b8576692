import { CircleAlert, CircleCheck, CircleHelp, TriangleAlert } from "lucide-react";
import { useConcerns } from "../api/queries";
import type { Outlook } from "../api/status";
import { plural } from "../kit/format";
import { link } from "../kit/route";
import { identity } from "./alerts";

function judge(outlook: Outlook | undefined) {
  if (!outlook) return { tone: "", icon: CircleHelp, text: "No answer" };
  const { alerts, stalls, unanswered } = outlook;
  const full = new Set(stalls.map((it) => it.subject)).size;
  const raised = new Set(alerts.map(identity)).size;
  if (alerts[0]) return { tone: alerts[0].severity, icon: CircleAlert, text: plural(raised, "alert") };
  if (full) return { tone: "warning", icon: TriangleAlert, text: plural(full, "full queue") };
  if (unanswered?.length)
    return { tone: "warning", icon: CircleHelp, text: plural(unanswered.length, "silent node") };
  return { tone: "good", icon: CircleCheck, text: "No alerts" };
}

/** How a node is, in a word or two. By default it is all of them. */
export function Verdict({ node }: { node?: string }) {
  const { data, error, isPending } = useConcerns(node);
  if (isPending) return null;
  const { tone, icon: Icon, text } = judge(error ? undefined : data);
  return (
    <a className={`badge verdict ${tone}`} href={link("health", { node })}>
      <Icon /> {text}
    </a>
  );
}
