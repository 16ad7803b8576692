import { Lock, MapPinOff } from "lucide-react";
import { useEffect } from "react";
import { ApiError, messageOf, session } from "../api/client";
import { queries, useOutlook, useUser } from "../api/queries";
import { FlowPage } from "../canvas/FlowPage";
import { HealthPage } from "../health/HealthPage";
import { closeDialogs, Dialogs } from "../kit/dialogs";
import { time } from "../kit/format";
import { Notices } from "../kit/notices";
import { Empty } from "../kit/parts";
import { useRoute } from "../kit/route";
import { useStore } from "../kit/store";
import { ParametersPage } from "../pages/ParametersPage";
import { ServicesPage } from "../pages/ServicesPage";
import { VersionsPage } from "../pages/VersionsPage";
import { LineagePage } from "../provenance/LineagePage";
import { ProvenancePage } from "../provenance/ProvenancePage";
import { QueuePage } from "../queues/QueuePage";
import { QueuesPage } from "../queues/QueuesPage";
import { Locate } from "./find";
import { Login } from "./Login";
import { TopBar } from "./TopBar";

export function App() {
  const { token } = useStore(session);
  useEffect(() => {
    if (token) return;
    closeDialogs();
    queries.clear();
  }, [token]);
  if (!token) return <Login />;
  return (
    <div className="app">
      <TopBar />
      <Watch />
      <CurrentPage />
      <Dialogs />
      <Notices />
    </div>
  );
}

/** Follows the flow's revision, and says when the node does not answer. */
function Watch() {
  const { data, error, dataUpdatedAt } = useOutlook();
  const [revision, isDown] = [data?.flowRevision, error !== null];
  useEffect(() => {
    if (revision === undefined || isDown) return;
    void queries.invalidateQueries({ queryKey: ["design"] }, { cancelRefetch: false });
  }, [revision, isDown]);
  if (!error) return null;
  const isSilent = error instanceof ApiError && error.status === 0;
  return (
    <p className="banner" role="alert">
      <strong>{isSilent ? error.message : `${messageOf(error)}.`}</strong>{" "}
      {data && `What you see is from ${time(dataUpdatedAt)}. `}This page keeps trying.
    </p>
  );
}

function CurrentPage() {
  const [{ page, parameters }, user] = [useRoute(), useUser()];
  const id = parameters.get("id") ?? "";
  if (["queue", "provenance", "lineage"].includes(page) && user.name && !user.isOperator) {
    return (
      <Empty icon={Lock} title="The read-only login cannot see FlowFiles">
        <p>Log in as the operator to see attributes, content and provenance.</p>
      </Empty>
    );
  }
  switch (page) {
    case "flow": {
      const group = parameters.get("group") ?? "root";
      return <FlowPage key={group} group={group} wanted={parameters.get("select")} />;
    }
    case "find":
      return <Locate id={id} />;
    case "queues":
      return <QueuesPage />;
    case "queue":
      return <QueuePage key={id} id={id} />;
    case "health":
      return <HealthPage />;
    case "provenance":
      return <ProvenancePage key={parameters.toString()} parameters={parameters} />;
    case "lineage":
      return <LineagePage key={id} uuid={id} />;
    case "services":
      return <ServicesPage />;
    case "parameters":
      return <ParametersPage />;
    case "versions":
      return <VersionsPage />;
    default:
      return <Empty icon={MapPinOff} title="There is no such page" />;
  }
}
