import { useQuery } from "@tanstack/react-query";
import { RotateCcw } from "lucide-react";
import { get, path, send } from "../api/client";
import { onNode } from "../api/cluster";
import { Button } from "../kit/Button";
import { Content } from "../kit/Content";
import { openDialog } from "../kit/dialogs";
import { instant, sentence, span } from "../kit/format";
import { FormDialog } from "../kit/FormDialog";
import { notify } from "../kit/notices";
import { Facts, Loaded } from "../kit/parts";
import { go, link, linkToComponent } from "../kit/route";
import { EVENT_LOOKS, type AttributeChange, type WholeEvent } from "./events";

/** In a cluster, each node numbers its own events. */
export function EventDetails({ id, node }: { id: number; node: string | undefined }) {
  const query = useQuery({
    queryKey: ["event", id, node],
    queryFn: () => get<{ provenanceEvent: WholeEvent }>(onNode(path`/provenance-events/${id}`, node)),
  });
  return (
    <Loaded query={query}>
      {({ provenanceEvent }) => <Event key={id} event={{ ...provenanceEvent, clusterNodeId: node }} />}
    </Loaded>
  );
}

function Event({ event }: { event: WholeEvent }) {
  const node = event.clusterNodeId;
  const content = (side: string) => onNode(path`/provenance-events/${event.eventId}/content/${side}`, node);
  const inputBytes = event.contentEqual ? undefined : event.inputContentClaimFileSizeBytes;
  const lineageOf = (id: string | undefined) => id && <a href={link("lineage", { id })}>{id}</a>;
  const facts = {
    Type: <span className={`badge ${EVENT_LOOKS[event.eventType] ?? ""}`}>{event.eventType}</span>,
    Time: instant(event.eventTimestamp),
    Component: <a href={linkToComponent(event.componentId)}>{event.componentName}</a>,
    FlowFile: lineageOf(event.flowFileUuid),
    Parent: lineageOf(event.parentUuids[0]),
    Age: span(event.lineageDuration),
    Relationship: event.relationship,
    "Transit URI": event.transitUri,
    Details: event.details,
  };
  return (
    <>
      <Facts facts={facts} />
      <Attributes attributes={event.attributes} />
      {inputBytes !== undefined && (
        <Content
          title="Input"
          route={content("input")}
          bytes={inputBytes}
          isGone={!event.inputContentAvailable}
        />
      )}
      <Content
        title={inputBytes === undefined ? "Content" : "Output"}
        route={content("output")}
        bytes={event.fileSizeBytes}
        isGone={!event.outputContentAvailable}
      />
      <div className="row">
        <Button
          icon={RotateCcw}
          label="Replay"
          disabled={!event.replayAvailable}
          onClick={() => openDialog(<Replay event={event} />)}
        />
        <span className="hint">{sentence(event.replayExplanation ?? "")}</span>
      </div>
    </>
  );
}

function changeOf({ value, previousValue }: AttributeChange) {
  if (value === previousValue) return undefined;
  return value === undefined ? "removed" : previousValue === undefined ? "added" : "changed";
}

/** What the event changed comes first. */
function Attributes({ attributes }: { attributes: AttributeChange[] }) {
  const sorted = attributes.toSorted((a, b) => Number(!changeOf(a)) - Number(!changeOf(b)));
  return (
    <section aria-label="Attributes">
      <h3>Attributes</h3>
      <dl className="attributes">
        {sorted.map((it) => (
          <div key={it.name}>
            <dt className="text">
              {it.name} {changeOf(it) && <span className="badge">{changeOf(it)}</span>}
            </dt>
            <dd className="text">
              {changeOf(it) && it.previousValue !== undefined && <del>{it.previousValue}</del>}
              {changeOf(it) ? it.value !== undefined && <ins>{it.value}</ins> : it.value}
            </dd>
          </div>
        ))}
      </dl>
    </section>
  );
}

function Replay({ event: { eventId, componentName, clusterNodeId } }: { event: WholeEvent }) {
  async function submit() {
    const { flowFileUuid } = await send<{ flowFileUuid: string }>("POST", "/provenance-events/replays", {
      eventId,
      clusterNodeId,
    });
    notify("A copy is queued. This is its lineage.");
    go(link("lineage", { id: flowFileUuid }));
  }
  return (
    <FormDialog title="Replay" action="Replay" onSubmit={submit}>
      <p>Queue a copy of what “{componentName}” took? It goes through the rest of the flow again.</p>
    </FormDialog>
  );
}
