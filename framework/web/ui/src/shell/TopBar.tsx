import { CircleAlert, CircleCheck, CircleHelp, LogOut, Moon, Search, Sun, TriangleAlert } from "lucide-react";
import { useEffect } from "react";
import { logOut } from "../api/client";
import { useOutlook, useUser } from "../api/queries";
import type { Outlook } from "../api/status";
import { Button } from "../kit/Button";
import { openDialog } from "../kit/dialogs";
import { plural } from "../kit/format";
import { link, useRoute } from "../kit/route";
import { useStore } from "../kit/store";
import { FindDialog } from "./find";
import { isDark, toggleTheme } from "./theme";

/** Each tab's page, and then the others that belong under it. */
const TABS: Record<string, [string, ...string[]]> = {
  Flow: ["flow", "find"],
  Queues: ["queues", "queue"],
  Health: ["health"],
  Provenance: ["provenance", "lineage"],
  Services: ["services"],
  Parameters: ["parameters"],
  Versions: ["versions"],
};

const find = () => openDialog(<FindDialog />);

function findOnShortcut(event: KeyboardEvent) {
  if (event.key !== "k" || !(event.ctrlKey || event.metaKey) || document.querySelector("dialog")) return;
  event.preventDefault();
  find();
}

export function TopBar() {
  const [{ page }, user, dark] = [useRoute(), useUser(), useStore(isDark)];
  useEffect(() => {
    addEventListener("keydown", findOnShortcut);
    return () => removeEventListener("keydown", findOnShortcut);
  }, []);
  return (
    <header className="top-bar">
      <span className="brand">
        <img src="icon.svg" alt="" /> Stoplog
      </span>
      <nav aria-label="Views">
        {Object.entries(TABS).map(([name, pages]) => (
          <a key={name} href={link(pages[0])} aria-current={pages.includes(page) ? "page" : undefined}>
            {name}
          </a>
        ))}
      </nav>
      <Verdict />
      <Button icon={Search} label="Find" title="Find a component (Ctrl+K)" look="quiet" onClick={find} />
      <Button
        icon={dark ? Sun : Moon}
        label={dark ? "Light theme" : "Dark theme"}
        look="icon"
        onClick={toggleTheme}
      />
      <span className="muted clip">
        {user.name}
        {user.name && !user.isOperator && " (read-only)"}
      </span>
      <Button icon={LogOut} label="Log out" look="icon" onClick={() => logOut()} />
    </header>
  );
}

function judge(outlook: Outlook | undefined) {
  if (!outlook) return { tone: "", icon: CircleHelp, text: "No answer" };
  const { alerts, stalls } = outlook;
  if (alerts[0]) return { tone: alerts[0].severity, icon: CircleAlert, text: plural(alerts.length, "alert") };
  if (stalls[0]) return { tone: "warning", icon: TriangleAlert, text: plural(stalls.length, "full queue") };
  return { tone: "good", icon: CircleCheck, text: "No alerts" };
}

/** In view on every page. */
function Verdict() {
  const { data, error, isPending } = useOutlook();
  if (isPending) return null;
  const { tone, icon: Icon, text } = judge(error ? undefined : data);
  return (
    <a className={`badge verdict ${tone}`} href={link("health")}>
      <Icon /> {text}
    </a>
  );
}
