/** A FlowFile's family as a graph, across the nodes of a cluster. */

import { get, path } from "../api/client";
import type { OnNode } from "../api/cluster";
import type { Link } from "../kit/graph";

export interface LineageEvent extends OnNode {
  eventId: number;
  eventType: string;
  eventTimestamp: number;
  flowFileUuid: string;
  parentUuid?: string;
  componentName: string;
}

/** An event, or relatives that are folded away, or else the FlowFile itself. */
export interface Step {
  id: string;
  uuid: string;
  event?: LineageEvent;
  folded?: number;
}

export interface Lineage {
  steps: Step[];
  links: (Link & { uuid: string })[];
}

/** A merge has an event for each parent, and by default up to 1,000 of those. */
const MOST_EVENTS = 1200;

export function readLineage(uuid: string) {
  return get<{ records: LineageEvent[]; hasMore: boolean }>(
    path`/provenance/records/lineage?uuid=${uuid}&limit=${MOST_EVENTS}&summarize=true`,
  );
}

/** Goes from one FlowFile to its ancestors or its descendants, along so many branches of each. */
function follow(births: LineageEvent[], start: string, isUpward: boolean, breadth: number) {
  const ends = ({ flowFileUuid: child, parentUuid: parent = "" }: LineageEvent) =>
    isUpward ? { near: child, far: parent } : { near: parent, far: child };
  const branches = new Map<string, LineageEvent[]>();
  for (const birth of births) {
    const own = branches.get(ends(birth).near) ?? [];
    own.push(birth);
    branches.set(ends(birth).near, own);
  }
  const [reached, taken, folds] = [new Set([start]), new Set<LineageEvent>(), [] as Fold[]];
  // The loop also meets the FlowFiles that are added during it.
  for (const uuid of reached) {
    const own = branches.get(uuid) ?? [];
    for (const birth of own.slice(0, breadth)) {
      taken.add(birth);
      reached.add(ends(birth).far);
    }
    if (own.length > breadth) folds.push({ uuid, isUpward, folded: own.length - breadth });
  }
  return { reached, taken, folds };
}

interface Fold {
  uuid: string;
  isUpward: boolean;
  folded: number;
}

/** Each event hangs from the last step of its FlowFile or its parent, and a FlowFile from what made it. */
export function graphOf(events: LineageEvent[], start: string, breadth: number): Lineage {
  const births = events.filter((it) => it.parentUuid);
  const ways = [true, false].map((isUpward) => follow(births, start, isUpward, breadth));
  const isShown = (event: LineageEvent) =>
    ways.some((way) => (event.parentUuid ? way.taken.has(event) : way.reached.has(event.flowFileUuid)));
  const { steps, links }: Lineage = { steps: [], links: [] };
  const join = (from: string, to: string, uuid = "") =>
    links.push({ id: String(links.length), from, to, uuid });
  /** By FlowFile, its last step, and the one that its children hang from. */
  const [last, forks] = [new Map<string, string>(), new Map<string, string>()];
  for (const event of events.filter(isShown)) {
    const { flowFileUuid: uuid, parentUuid: parent } = event;
    // Each node of a cluster numbers its own events.
    const id = [event.clusterNodeId, event.eventId].join();
    const before = last.get(parent ?? uuid);
    steps.push({ id, uuid, event });
    if (before) join(before, id, uuid);
    if (before && parent) forks.set(parent, before);
    if (!last.has(uuid)) {
      steps.push({ id: uuid, uuid });
      last.set(uuid, uuid);
      join(id, uuid, uuid);
    } else if (parent) join(id, uuid, uuid);
    else last.set(uuid, id);
  }
  for (const { uuid, isUpward, folded } of ways.flatMap((it) => it.folds)) {
    const [id, fork] = [[uuid, isUpward].join(), forks.get(uuid)];
    steps.push({ id, uuid, folded });
    if (isUpward) join(id, uuid);
    else if (fork) join(fork, id);
  }
  return { steps, links };
}
