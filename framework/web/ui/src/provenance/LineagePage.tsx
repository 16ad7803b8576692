import { useQuery } from "@tanstack/react-query";
import { RefreshCw, SearchX } from "lucide-react";
import { useState } from "react";
import { runJob, type Job } from "../api/transfers";
import { Button } from "../kit/Button";
import { sentence } from "../kit/format";
import { Callout, Empty, Loaded } from "../kit/parts";
import { go, link } from "../kit/route";
import { EventDetails } from "./EventDetails";
import { LineageGraph, type Lineage } from "./LineageGraph";

export function LineagePage({ uuid, node }: { uuid: string; node: string | undefined }) {
  const [chosen, setChosen] = useState<string>();
  const body = { lineage: { request: { lineageRequestType: "FLOWFILE", uuid, clusterNodeId: node } } };
  const query = useQuery({
    queryKey: ["lineage", uuid, node],
    queryFn: ({ signal }) =>
      runJob<Job & { results: Lineage }>("/provenance/lineage", "lineage", body, { signal }),
    select: (job) => job.results,
    gcTime: 0,
  });
  return (
    <Loaded query={query}>
      {(lineage) => {
        const events = lineage.nodes.filter((it) => it.type === "EVENT");
        const event = chosen ?? events.findLast((it) => it.flowFileUuid === uuid)?.id;
        return (
          <main className="workbench lineage">
            <div className="toolbar">
              <h1 className="clip">
                Lineage of <code>{uuid}</code>
              </h1>
              <a href={link("provenance", { FlowFileUUID: uuid })}>List its events</a>
              <Button icon={RefreshCw} label="Refresh" look="quiet" onClick={() => void query.refetch()} />
            </div>
            {events.length > 0 ? (
              <LineageGraph
                {...{ lineage, uuid, event }}
                onPick={({ id, type }) =>
                  type === "EVENT" ? setChosen(id) : go(link("lineage", { id, node }))
                }
              />
            ) : (
              <Empty icon={SearchX} title="No event of this FlowFile is kept">
                <p>Its events may have passed their retention.</p>
              </Empty>
            )}
            <aside className="inspector" aria-label="Event">
              {lineage.errors.map((text) => (
                <Callout key={text} tone="critical">
                  {sentence(text)}
                </Callout>
              ))}
              {lineage.partial && (
                <Callout tone="info">
                  The more distant relatives are left out. Click a FlowFile to go on from there.
                </Callout>
              )}
              {event && <EventDetails id={Number(event)} node={node} />}
            </aside>
          </main>
        );
      }}
    </Loaded>
  );
}
