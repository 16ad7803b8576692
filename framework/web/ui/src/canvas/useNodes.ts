import type { Node } from "@xyflow/react";
import { useMemo } from "react";
import { nameOf, type Drawing, type Drawn, type Part } from "../api/flow";
import { useBulletins, useConcerns, useStatuses } from "../api/queries";
import type { ConnectionStatus, GroupStatus, PortStatus, ProcessorStatus, Statuses } from "../api/status";
import type { Wire } from "../kit/Wires";
import type { Scene } from "./geometry";

interface StatusOf {
  processors: ProcessorStatus;
  "process-groups": GroupStatus;
  "input-ports": PortStatus;
  "output-ports": PortStatus;
  connections: ConnectionStatus;
  funnels: never;
  labels: never;
}

export type CardData<K extends Drawn["kind"] = Drawn["kind"]> = {
  part: Part<K>;
  status?: StatusOf[K];
  /** Whether back pressure comes from it, or from something in it. */
  isCulprit: boolean;
  /** The last warning or error that it, or something in it, logged. */
  bulletin?: string;
};

export type CardNode = Node<CardData>;

/** React Flow draws a node again whenever it is a new object. */
const lastNodes = new WeakMap<Drawn, CardNode>();

function sameIfUnchanged(node: CardNode): CardNode {
  const telling = ({ position, selected, data }: CardNode) => [
    position.x,
    position.y,
    selected,
    ...Object.values(data),
  ];
  const [last, now] = [lastNodes.get(node.data.part), telling(node)];
  if (last && telling(last).every((value, at) => value === now[at])) return last;
  lastNodes.set(node.data.part, node);
  return node;
}

function statusOf(all: Statuses | undefined, id: string) {
  return (
    all && (all.processors.get(id) ?? all.connections.get(id) ?? all.ports.get(id) ?? all.groups.get(id))
  );
}

/** The cards and lines of a group, with their live status. */
export function useNodes(drawing: Drawing, scene: Scene, selection: ReadonlySet<string>) {
  const statuses = useStatuses(drawing.id).data;
  const stalls = useConcerns().data?.stalls;
  const bulletins = useBulletins().data;

  const nodes = useMemo(() => {
    const culprits = new Set(stalls?.map((it) => it.cause?.id));
    for (const id of culprits) culprits.add(statuses?.parents.get(id ?? ""));
    const grave = bulletins?.filter((it) => ["WARNING", "ERROR"].includes(it.bulletin.level));
    const logged = new Map(grave?.toReversed().map((it) => [it.sourceId, it.bulletin.message]));
    // The loop also meets the groups that are added during it.
    for (const [id, message] of logged) {
      const group = statuses?.parents.get(id ?? "");
      if (group && !logged.has(group)) logged.set(group, message);
    }
    return drawing.parts.flatMap((part) => {
      const { id, kind } = part;
      const box = scene.boxes.get(id);
      if (!box) return [];
      const { x, y, width, height } = box;
      return sameIfUnchanged({
        ...{ id, width, height, type: kind, position: { x, y }, measured: { width, height } },
        selected: selection.has(id),
        zIndex: kind === "labels" ? -2 : 0,
        ariaLabel: nameOf(part),
        data: { part, status: statusOf(statuses, id), isCulprit: culprits.has(id), bulletin: logged.get(id) },
      });
    });
  }, [drawing, scene, selection, statuses, stalls, bulletins]);

  const wires = useMemo(() => {
    const lookOf = (id: string) =>
      selection.has(id) ? "selected" : statuses?.connections.get(id)?.backPressure ? "full" : "";
    return [...scene.lines].map(([id, { points }]): Wire => ({ points, look: lookOf(id) }));
  }, [scene, selection, statuses]);

  return { nodes, wires };
}
