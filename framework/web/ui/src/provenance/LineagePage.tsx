import { useQuery } from "@tanstack/react-query";
import { RefreshCw, SearchX } from "lucide-react";
import { useMemo, useState } from "react";
import { Button } from "../kit/Button";
import { Callout, Empty, Loaded } from "../kit/parts";
import { go, link } from "../kit/route";
import { EventDetails } from "./EventDetails";
import { graphOf, readLineage, type Step } from "./lineage";
import { LineageGraph } from "./LineageGraph";

/** How many children or parents of a FlowFile are drawn at first. */
const FIRST_BREADTH = 3;

export function LineagePage({ uuid }: { uuid: string }) {
  const [chosen, setChosen] = useState<Step>();
  const query = useQuery({ queryKey: ["lineage", uuid], queryFn: () => readLineage(uuid), gcTime: 0 });
  const [breadth, setBreadth] = useState(FIRST_BREADTH);
  const lineage = useMemo(
    () => graphOf(query.data?.records ?? [], uuid, breadth),
    [query.data, uuid, breadth],
  );
  function pick(step: Step) {
    if (step.event) setChosen(step);
    else if (step.folded) setBreadth(4 * breadth);
    else go(link("lineage", { id: step.uuid }));
  }
  return (
    <Loaded query={query}>
      {({ hasMore }) => {
        const step = chosen ?? lineage.steps.findLast((it) => it.event && it.uuid === uuid);
        return (
          <main className="workbench lineage">
            <div className="toolbar">
              <h1 className="clip">
                Lineage of <code>{uuid}</code>
              </h1>
              <a href={link("provenance", { FlowFileUUID: uuid })}>List its events</a>
              <Button icon={RefreshCw} label="Refresh" look="quiet" onClick={() => void query.refetch()} />
            </div>
            {lineage.steps.length > 0 ? (
              <LineageGraph key={breadth} {...{ lineage, uuid, event: step?.id }} onPick={pick} />
            ) : (
              <Empty icon={SearchX} title="No event of this FlowFile is kept">
                <p>Its events may have passed their retention.</p>
              </Empty>
            )}
            <aside className="inspector" aria-label="Event">
              {hasMore && (
                <Callout tone="info">
                  The more distant relatives are left out. Click a FlowFile to go on from there.
                </Callout>
              )}
              {step?.event && <EventDetails id={step.event.eventId} node={step.event.clusterNodeId} />}
            </aside>
          </main>
        );
      }}
    </Loaded>
  );
}
