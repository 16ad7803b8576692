import { Lock, MapPinOff } from "lucide-react";
import { useEffect } from "react";
import { ApiError, messageOf, session } from "../api/client";
import { queries, reloadDesign, useOutlook, useUser } from "../api/queries";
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
import { Fence } from "./Fence";
import { Locate } from "./find";
import { Login } from "./Login";
import { TopBar } from "./TopBar";

export function App() {
  const [{ token }, { page, parameters }] = [useStore(session), useRoute()];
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
      <Fence key={`${page}?${parameters.toString()}`}>
        <CurrentPage />
      </Fence>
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
    if (revision !== undefined && !isDown) void reloadDesign();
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

/** It starts afresh at each address. */
function CurrentPage() {
  const [{ page, parameters }, user] = [useRoute(), useUser()];
  const [id, node] = [parameters.get("id") ?? "", parameters.get("node") ?? undefined];
  if (["queue", "provenance", "lineage"].includes(page) && user.name && !user.isOperator) {
    return (
      <Empty icon={Lock} title="The read-only login cannot see FlowFiles">
        <p>Log in as the operator to see attributes, content and provenance.</p>
      </Empty>
    );
  }
  switch (page) {
    case "flow":
      return <FlowPage group={parameters.get("group") ?? "root"} wanted={parameters.get("select")} />;
    case "find":
      return <Locate id={id} />;
    case "queues":
      return <QueuesPage />;
    case "queue":
      return <QueuePage id={id} />;
    case "health":
      return <HealthPage wanted={node} />;
    case "provenance":
      return <ProvenancePage parameters={parameters} />;
    case "lineage":
      return <LineagePage uuid={id} />;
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
