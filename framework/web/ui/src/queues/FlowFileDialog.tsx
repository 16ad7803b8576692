import { Waypoints } from "lucide-react";
import { path } from "../api/client";
import { onNode, type OnNode } from "../api/cluster";
import { Button } from "../kit/Button";
import { Content } from "../kit/Content";
import { Dialog } from "../kit/dialogs";
import { count, span } from "../kit/format";
import { Table } from "../kit/parts";
import { go, link } from "../kit/route";

export interface FlowFile extends OnNode {
  uuid: string;
  filename: string;
  position: number;
  size: number;
  queuedDuration: number;
  lineageDuration: number;
  penalized: boolean;
  attributes: Record<string, string>;
}

export function FlowFileDialog({ queue, flowFile }: { queue: string; flowFile: FlowFile }) {
  const { uuid, filename, position, size, queuedDuration, attributes, clusterNodeId: node } = flowFile;
  return (
    <Dialog title="FlowFile" subtitle={filename} isWide>
      <div className="dialog-body stack">
        <Content
          title="Content"
          route={onNode(path`/flowfile-queues/${queue}/flowfiles/${uuid}/content`, node)}
          bytes={size}
        />
        <Table headings={["Attribute", "Value"]}>
          {Object.entries(attributes).map(([name, value]) => (
            <tr key={name}>
              <td className="text name">{name}</td>
              <td className="text">
                <code>{value}</code>
              </td>
            </tr>
          ))}
        </Table>
      </div>
      <footer>
        <span className="muted">
          At position {count(position)}, queued for {span(queuedDuration)}
        </span>
        <Button
          icon={Waypoints}
          label="Show lineage"
          look="primary"
          onClick={() => go(link("lineage", { id: uuid }))}
        />
      </footer>
    </Dialog>
  );
}
