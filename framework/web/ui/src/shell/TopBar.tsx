import { LogOut, Moon, Search, Server, Sun } from "lucide-react";
import { useEffect } from "react";
import { logOut } from "../api/client";
import { useCluster } from "../api/cluster";
import { useUser } from "../api/queries";
import { Verdict } from "../health/Verdict";
import { Button } from "../kit/Button";
import { openDialog } from "../kit/dialogs";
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
      <Nodes />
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

function Nodes() {
  const cluster = useCluster();
  if (!cluster) return null;
  const { connectedToCluster, connectedNodeCount, totalNodeCount } = cluster;
  const isWhole = connectedToCluster && connectedNodeCount === totalNodeCount;
  return (
    <a className={`badge verdict ${isWhole ? "good" : "warning"}`} href={link("health")}>
      <Server /> {connectedToCluster ? `${connectedNodeCount} of ${totalNodeCount} nodes` : "Cut off"}
    </a>
  );
}
