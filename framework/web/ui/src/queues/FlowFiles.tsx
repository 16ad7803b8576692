/** The FlowFiles of a queue, a page at a time. */

import { useQuery } from "@tanstack/react-query";
import { ChevronLeft, ChevronRight, Inbox, RefreshCw, Trash2, Undo2 } from "lucide-react";
import { useState } from "react";
import { path, send } from "../api/client";
import type { Queue } from "../api/status";
import { Button } from "../kit/Button";
import { openDialog } from "../kit/dialogs";
import { Checkbox, member, type Bound } from "../kit/fields";
import { count, size, span } from "../kit/format";
import { Card, Empty, Loaded, Table } from "../kit/parts";
import { Conditions } from "./Conditions";
import { FlowFileDialog, type FlowFile } from "./FlowFileDialog";
import { RemovalDialog } from "./RemovalDialog";

const PAGE_SIZE = 100;

interface Page {
  flowFiles: FlowFile[];
  next?: string;
}

/** The node ends a page after two seconds, even an empty one, so this goes on until something is found. */
async function search(
  id: string,
  attributes: Record<string, string>,
  after: string | undefined,
  signal: AbortSignal,
) {
  let page: Page = { flowFiles: [], next: after };
  do {
    signal.throwIfAborted();
    const body = { select: { attributes }, limit: PAGE_SIZE, after: page.next };
    page = await send<Page>("POST", path`/flowfile-queues/${id}/search`, body);
  } while (page.flowFiles.length === 0 && page.next);
  return page;
}

export function FlowFiles({ queue }: { queue: Queue }) {
  const [attributes, setAttributes] = useState<Record<string, string>>({});
  const [cursors, setCursors] = useState<string[]>([]);
  const [ticked, setTicked] = useState<string[]>([]);
  const page = useQuery({
    queryKey: ["queue", queue.id, attributes, cursors.at(-1)],
    queryFn: ({ signal }) => search(queue.id, attributes, cursors.at(-1), signal),
    gcTime: 0,
  });
  const [next, isFiltered] = [page.data?.next, Object.keys(attributes).length > 0];
  const scope = ticked.length ? `${count(ticked.length)} selected` : isFiltered ? "all that match" : "all";

  function reload() {
    setTicked([]);
    if (cursors.length > 0) setCursors([]);
    else void page.refetch();
  }
  function filter(conditions: Record<string, string>) {
    setAttributes(conditions);
    setCursors([]);
    setTicked([]);
  }
  const select = ticked.length ? { uuids: ticked } : { attributes };
  const askTo = (verb: "Drop" | "Requeue") => () =>
    openDialog(<RemovalDialog {...{ verb, queue, select }} onEnd={reload} />);
  const tools = (
    <>
      {queue.kind !== "connection" && (
        <Button icon={Undo2} label={`Requeue ${scope}`} onClick={askTo("Requeue")} />
      )}
      <Button icon={Trash2} label={`Drop ${scope}`} disabled={queue.count === 0} onClick={askTo("Drop")} />
      <Button icon={RefreshCw} label="Refresh" look="icon" onClick={reload} />
      <Button
        icon={ChevronLeft}
        label="Previous page"
        look="icon"
        disabled={cursors.length === 0}
        onClick={() => setCursors(cursors.slice(0, -1))}
      />
      <Button
        icon={ChevronRight}
        label="Next page"
        look="icon"
        disabled={!next}
        onClick={() => setCursors([...cursors, next ?? ""])}
      />
    </>
  );
  return (
    <Card title="FlowFiles" tools={tools}>
      <Conditions value={attributes} onChange={filter} />
      <Loaded query={page}>
        {({ flowFiles }) =>
          flowFiles.length === 0 ? (
            <Empty icon={Inbox} title={isFiltered ? "No FlowFile matches" : "No FlowFile is waiting"}>
              <p>
                {isFiltered
                  ? "A value must match as a whole, and in its case."
                  : "One that a processor is working on is not listed."}
              </p>
            </Empty>
          ) : (
            <Table headings={["(Selected)", "#Position", "Filename", "UUID", "#Size", "#Queued for", "#Age"]}>
              {flowFiles.map((it) => (
                <Row
                  key={it.uuid}
                  queue={queue.id}
                  flowFile={it}
                  tick={member({ value: ticked, onChange: setTicked }, it.uuid)}
                />
              ))}
            </Table>
          )
        }
      </Loaded>
    </Card>
  );
}

function Row({ queue, flowFile, tick }: { queue: string; flowFile: FlowFile; tick: Bound<boolean> }) {
  return (
    <tr>
      <td className="narrow">
        <Checkbox isBare label={`Select position ${flowFile.position}`} {...tick} />
      </td>
      <td className="number narrow">{count(flowFile.position)}</td>
      <td className="text">
        <button
          className="link"
          onClick={() => openDialog(<FlowFileDialog queue={queue} flowFile={flowFile} />)}
        >
          {flowFile.filename || "(no filename)"}
        </button>{" "}
        {flowFile.clusterNodeAddress && <span className="badge">{flowFile.clusterNodeAddress}</span>}{" "}
        {flowFile.penalized && <span className="badge warning">Penalized</span>}
      </td>
      <td>
        <code className="muted">{flowFile.uuid}</code>
      </td>
      <td className="number">{size(flowFile.size)}</td>
      <td className="number">{span(flowFile.queuedDuration)}</td>
      <td className="number">{span(flowFile.lineageDuration)}</td>
    </tr>
  );
}
