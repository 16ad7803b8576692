import { CircleAlert, CircleCheck, CircleHelp, TriangleAlert } from "lucide-react";
import { useOutlook } from "../api/queries";
import type { Outlook } from "../api/status";
import { plural } from "../kit/format";
import { link } from "../kit/route";

function judge(outlook: Outlook | undefined) {
  if (!outlook) return { tone: "", icon: CircleHelp, text: "No answer" };
  const { alerts, stalls } = outlook;
  if (alerts[0]) return { tone: alerts[0].severity, icon: CircleAlert, text: plural(alerts.length, "alert") };
  if (stalls[0]) return { tone: "warning", icon: TriangleAlert, text: plural(stalls.length, "full queue") };
  return { tone: "good", icon: CircleCheck, text: "No alerts" };
}

/** How a node is, in a word or two. By default it is the one that serves this page. */
export function Verdict({ node }: { node?: string }) {
  const { data, error, isPending } = useOutlook(node);
  if (isPending) return null;
  const { tone, icon: Icon, text } = judge(error ? undefined : data);
  return (
    <a className={`badge verdict ${tone}`} href={link("health", { node })}>
      <Icon /> {text}
    </a>
  );
}
