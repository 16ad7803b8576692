import { path } from "../api/client";
import { nameOf, type Drawn, type Entity, type Port } from "../api/flow";
import { useDesign, useDrawing } from "../api/queries";

/** Something that a connection may start or end at. */
export interface EndChoice {
  id: string;
  name: string;
  /** What stands for it on the canvas: itself, or the group that it is a port of. */
  drawnAs: string;
  /** Only a processor has any. */
  relationships?: string[];
}

function usePorts(group: string, kind: "input-ports" | "output-ports") {
  const route = path`/process-groups/${group}/${kind}?includeDescendantGroups=true`;
  return useDesign(route, (reply: Record<string, Entity<Port>[]>) => Object.values(reply).flat()).data;
}

function endsOf(part: Drawn, ownPort: Drawn["kind"], innerPorts: Entity<Port>[]): EndChoice[] {
  const own = { id: part.id, name: nameOf(part), drawnAs: part.id };
  if (part.kind === "processors")
    return [{ ...own, relationships: part.component.relationships.map((it) => it.name) }];
  if (part.kind !== "process-groups") return part.kind === "funnels" || part.kind === ownPort ? [own] : [];
  const ports = innerPorts.filter((it) => it.component.parentGroupId === part.id);
  return ports.map(({ id, component }) => ({ ...own, id, name: `${own.name} / ${component.name}` }));
}

/** The possible ends of the connections in a group, once they have been read. */
export function useEnds(group: string) {
  const parts = useDrawing(group).data?.parts;
  const [inputs, outputs] = [usePorts(group, "input-ports"), usePorts(group, "output-ports")];
  if (!parts || !inputs || !outputs) return undefined;
  const takers = parts.filter(
    (it) => it.kind !== "processors" || it.component.inputRequirement !== "INPUT_FORBIDDEN",
  );
  return {
    sources: parts.flatMap((it) => endsOf(it, "input-ports", outputs)),
    destinations: takers.flatMap((it) => endsOf(it, "output-ports", inputs)),
  };
}
