import { useQuery } from "@tanstack/react-query";
import { SearchX, Waypoints } from "lucide-react";
import { runJob, type Job } from "../api/transfers";
import { Dialog, openDialog } from "../kit/dialogs";
import { instant, sentence, size } from "../kit/format";
import { Callout, Empty, Loaded, Page, Table } from "../kit/parts";
import { go, link, linkToComponent } from "../kit/route";
import { EventDetails } from "./EventDetails";
import { EVENT_LOOKS, type EventSummary } from "./events";
import { requestOf, SearchForm, termsOf } from "./SearchForm";

interface Search extends Job {
  results: { provenanceEvents: EventSummary[]; total: string; errors: string[]; warnings: string[] };
}

/** The search is in the address, so that it can be shared and gone back to. */
export function ProvenancePage({ parameters }: { parameters: URLSearchParams }) {
  const terms = termsOf(parameters);
  const search = useQuery({
    queryKey: ["provenance", terms],
    queryFn: ({ signal }) =>
      runJob<Search>("/provenance", "provenance", { provenance: { request: requestOf(terms) } }, { signal }),
    gcTime: 0,
  });
  function submit(wanted: Record<string, string>) {
    const to = link("provenance", wanted);
    if (to === location.hash) void search.refetch();
    else go(to);
  }
  return (
    <Page
      title="Provenance"
      about="A value must match as a whole. * stands for any text, and ? for one character."
    >
      <SearchForm initial={terms} isBusy={search.isFetching} onSubmit={submit} />
      <Loaded query={search}>{({ results }) => <Results {...results} />}</Loaded>
    </Page>
  );
}

function Results({ provenanceEvents: events, total, errors, warnings }: Search["results"]) {
  return (
    <div className="card">
      {[...errors, ...warnings].map((text) => (
        <Callout key={text} tone={errors.includes(text) ? "critical" : "warning"}>
          {sentence(text)}
        </Callout>
      ))}
      {events.length === 0 ? (
        <Empty icon={SearchX} title="No event was found">
          <p>
            Events are recorded as FlowFiles move through the flow. Try fewer conditions, or a pattern with *.
          </p>
        </Empty>
      ) : (
        <>
          <p className="muted">
            {total.endsWith("+")
              ? `The newest ${events.length} events. Narrow the search to see others.`
              : `Events found: ${total}`}
          </p>
          <Table headings={["Time", "Type", "Component", "FlowFile", "#Size", "Details", "(Lineage)"]}>
            {events.map((event) => (
              <Row key={[event.clusterNodeId, event.eventId].join()} event={event} />
            ))}
          </Table>
        </>
      )}
    </div>
  );
}

function Row({ event }: { event: EventSummary }) {
  const details = (
    <Dialog title="Provenance Event" isWide>
      <div className="dialog-body stack">
        <EventDetails id={event.eventId} node={event.clusterNodeId} />
      </div>
    </Dialog>
  );
  return (
    <tr>
      <td>
        <button className="link" onClick={() => openDialog(details)}>
          {instant(event.eventTimestamp)}
        </button>
      </td>
      <td>
        <span className={`badge ${EVENT_LOOKS[event.eventType] ?? ""}`}>{event.eventType}</span>
      </td>
      <td className="text">
        <a href={linkToComponent(event.componentId)}>{event.componentName}</a>{" "}
        {event.clusterNodeAddress && <span className="badge">{event.clusterNodeAddress}</span>}
      </td>
      <td>
        <code className="muted">{event.flowFileUuid}</code>
      </td>
      <td className="number">{size(event.fileSizeBytes)}</td>
      <td className="text muted">{event.transitUri ?? event.details ?? event.relationship}</td>
      <td className="tools">
        <a className="row" href={link("lineage", { id: event.flowFileUuid })}>
          <Waypoints /> Lineage
        </a>
      </td>
    </tr>
  );
}
