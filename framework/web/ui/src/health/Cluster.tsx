/** The cluster's nodes, and the FlowFiles that are on their way between them. */

import { path, send } from "../api/client";
import { addressOf, useCluster, type ClusterNode } from "../api/cluster";
import { useLive, useUser } from "../api/queries";
import { Button } from "../kit/Button";
import { count, sentence, size } from "../kit/format";
import { confirm } from "../kit/FormDialog";
import { attempt } from "../kit/notices";
import { Callout, Card, Loaded, Table } from "../kit/parts";
import { link } from "../kit/route";
import { Verdict } from "./Verdict";

const TONES = { CONNECTED: "good", DISCONNECTED: "critical", OFFLOADING: "warning", OFFLOADED: "" };

/** `shown` is the node that the rest of the page is about. */
export function Cluster({ shown }: { shown: string | undefined }) {
  const nodes = useLive(
    "/controller/cluster",
    (reply: { cluster: { nodes: ClusterNode[] } }) => reply.cluster.nodes,
  );
  return (
    <Card title="Cluster">
      {useCluster()?.connectedToCluster === false && (
        <Callout tone="critical">
          This node is not in touch with ZooKeeper, so this list may be out of date.
        </Callout>
      )}
      <Loaded query={nodes}>
        {(all) => (
          <>
            <Table headings={["Node", "Status", "Alerts", "#FlowFiles", "#Size", "#Tasks", "(Actions)"]}>
              {all.map((node) => (
                <Row key={node.nodeId} node={node} isShown={node.nodeId === shown} />
              ))}
            </Table>
            <Waiting nodes={all} />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function Row({ node, isShown }: { node: ClusterNode; isShown: boolean }) {
  const { nodeId, status, roles, problem, flowFilesQueued, bytesQueued = 0, activeThreadCount } = node;
  const answers = flowFilesQueued !== undefined;
  return (
    <tr>
      <td>
        <a href={answers && !isShown ? link("health", { node: nodeId }) : undefined}>{addressOf(node)}</a>{" "}
        {roles.map((role) => (
          <span key={role} className="badge info">
            {role}
          </span>
        ))}{" "}
        {isShown && <span className="badge">Shown below</span>}
      </td>
      <td>
        <span className={`badge ${TONES[status]}`}>{sentence(status.toLowerCase())}</span>
      </td>
      {answers ? (
        <>
          <td>
            <Verdict node={nodeId} />
          </td>
          <td className="number">{count(flowFilesQueued)}</td>
          <td className="number">{size(bytesQueued)}</td>
          <td className="number">{activeThreadCount}</td>
        </>
      ) : (
        <td className="text muted" colSpan={4}>
          {sentence(problem ?? "it is not running, and what it holds waits for its return")}.
        </td>
      )}
      <td className="tools">{useUser().isOperator && <Orders node={node} />}</td>
    </tr>
  );
}

function Orders({ node }: { node: ClusterNode }) {
  const [{ status, live }, name] = [node, addressOf(node)];
  const route = path`/controller/cluster/nodes/${node.nodeId}`;
  const order = (status: string) => send("PUT", route, { node: { status } });
  const offload = () => {
    const text = `${name} stops its processors and moves all its FlowFiles to the other nodes. It stays so until it is connected or removed.`;
    confirm("Offload Node", "Offload", text, () => order("OFFLOADING"));
  };
  const remove = () => {
    const text =
      status === "OFFLOADED"
        ? `Remove ${name} from the cluster? It holds no FlowFiles.`
        : `Remove ${name} only if its disk is lost. Its keys go to the other nodes, what it holds is not delivered, and what was on its way to it may be delivered twice.`;
    confirm("Remove Node", "Remove", text, () => send("DELETE", route));
  };
  return (
    <>
      {status === "CONNECTED" && <Button label="Offload" onClick={offload} />}
      {status !== "CONNECTED" && live && (
        <Button label="Connect" onClick={() => void attempt(() => order("CONNECTING"))} />
      )}
      {(status === "OFFLOADED" || !live) && <Button label="Remove" onClick={remove} />}
    </>
  );
}

function Waiting({ nodes }: { nodes: ClusterNode[] }) {
  const lots = nodes.flatMap((from) => from.waiting?.map((lot) => ({ ...lot, from: addressOf(from) })) ?? []);
  if (lots.length === 0) return <p className="muted">No FlowFile waits to go to another node.</p>;
  return (
    <Table
      headings={["Waiting to go to another node", "From", "To", "#FlowFiles", "#Size", "Held up because"]}
    >
      {lots.map((lot) => (
        <tr key={[lot.from, lot.connectionId, lot.node].join()}>
          <td className="text">
            <a href={link("queue", { id: lot.connectionId })}>{lot.connection}</a>
          </td>
          <td>{lot.from}</td>
          <td>{lot.node ?? "No node yet"}</td>
          <td className="number">{count(lot.count)}</td>
          <td className="number">{size(lot.bytes)}</td>
          <td className="text caution">{lot.obstacle}</td>
        </tr>
      ))}
    </Table>
  );
}
