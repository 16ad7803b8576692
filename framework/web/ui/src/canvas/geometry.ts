/** Where each component and each connection's line is drawn. */

import type { Connection, Drawing, Drawn, End, Point } from "../api/flow";
import { boxAround, centreOf, shift, type Box, type Size } from "../kit/graph";

/** About NiFi's, so that a flow that was drawn there fits together here. */
export const SIZES: Record<Drawn["kind"], Size> = {
  processors: { width: 352, height: 120 },
  "process-groups": { width: 384, height: 148 },
  "input-ports": { width: 240, height: 48 },
  "output-ports": { width: 240, height: 48 },
  funnels: { width: 48, height: 48 },
  labels: { width: 150, height: 150 },
  connections: { width: 224, height: 72 },
};

/** How far beside a component the card of its connection to itself is centred. */
export const LOOP_REACH = SIZES.connections.width / 2 + 36;

export type Bends = Pick<Connection, "bends" | "labelIndex">;

/** Changes to where components are, by identifier, in the API's own fields. */
export type Placements = ReadonlyMap<string, { position: Point } | Bends>;

export interface Scene {
  /** Also of the connections' cards. */
  boxes: Map<string, Box>;
  lines: Map<string, Bends & { points: Point[] }>;
}

export function sizeOf(part: Drawn): Size {
  const { width, height } = SIZES[part.kind];
  if (part.kind !== "labels") return { width, height };
  return { width: part.component.width ?? width, height: part.component.height ?? height };
}

/** The components that each connection is drawn between. A port of an inner group is that group. */
export function linksOf({ id: group, parts }: Drawing) {
  const drawnAs = (end: End) => (end.groupId === group ? end.id : end.groupId);
  const connections = parts.filter((it) => it.kind === "connections");
  return connections.map(({ id, component }) => ({
    id,
    from: drawnAs(component.source),
    to: drawnAs(component.destination),
    component,
  }));
}

/** Where the line from a box's middle to a point leaves the box. */
function edgeOf(box: Box, towards: Point): Point {
  const centre = centreOf(box);
  const [dx, dy] = [towards.x - centre.x, towards.y - centre.y];
  const share = Math.min(box.width / 2 / Math.abs(dx), box.height / 2 / Math.abs(dy), 1);
  return { x: centre.x + dx * share, y: centre.y + dy * share };
}

function between(from: Box, to: Box): Point {
  const [a, b] = [edgeOf(from, centreOf(to)), edgeOf(to, centreOf(from))];
  return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 };
}

/** Bends for a connection that has none. `earlier` such connections join the same two boxes. */
function defaultBends(from: Box, to: Box, earlier: number): Bends {
  const { width, height } = SIZES.connections;
  if (from === to) {
    const middle = shift(centreOf(from), { x: from.width / 2 + LOOP_REACH, y: earlier * (height + 8) });
    return { bends: [-24, 0, 24].map((y) => shift(middle, { x: 0, y })), labelIndex: 1 };
  }
  const side = Math.ceil(earlier / 2) * (earlier % 2 ? 1 : -1);
  const isUpright = Math.abs(from.y - to.y) * 2 > Math.abs(from.x - to.x);
  const aside = isUpright ? { x: side * (width + 16), y: 0 } : { x: 0, y: side * (height + 16) };
  return { bends: earlier ? [shift(between(from, to), aside)] : [], labelIndex: 0 };
}

export function sceneOf(drawing: Drawing, placements: Placements): Scene {
  const { boxes, lines }: Scene = { boxes: new Map(), lines: new Map() };
  for (const part of drawing.parts) {
    if (part.kind === "connections") continue;
    const { position } = { ...part.component, ...placements.get(part.id) };
    boxes.set(part.id, { ...position, ...sizeOf(part) });
  }
  const straight = new Map<string, number>();
  for (const link of linksOf(drawing)) {
    // An end may be something that is not drawn, such as a remote process group.
    const from = boxes.get(link.from) ?? boxes.get(link.to);
    const to = boxes.get(link.to) ?? from;
    if (!from || !to) continue;
    let { bends, labelIndex } = { ...link.component, ...placements.get(link.id) };
    if (bends.length === 0) {
      const pair = [link.from, link.to].sort().join();
      const earlier = straight.get(pair) ?? 0;
      straight.set(pair, earlier + 1);
      ({ bends, labelIndex } = defaultBends(from, to, earlier));
    }
    labelIndex = Math.max(0, Math.min(labelIndex, bends.length - 1));
    const start = edgeOf(from, bends[0] ?? centreOf(to));
    const end = edgeOf(to, bends.at(-1) ?? centreOf(from));
    lines.set(link.id, { bends, labelIndex, points: [start, ...bends, end] });
    boxes.set(link.id, boxAround(bends[labelIndex] ?? between(from, to), SIZES.connections));
  }
  return { boxes, lines };
}

/** A card that is dragged by itself bends its line there. With others, its whole line goes along. */
export function moveTo(scene: Scene, positions: { id: string; position: Point }[]): Placements {
  const placed = positions.map(({ id, position }): [string, { position: Point } | Bends] => {
    const [line, box] = [scene.lines.get(id), scene.boxes.get(id)];
    if (!line || !box) return [id, { position: shift(position, { x: 0, y: 0 }) }];
    const [by, isAlone] = [{ x: position.x - box.x, y: position.y - box.y }, positions.length === 1];
    const bends = isAlone && line.bends.length === 0 ? [centreOf(box)] : line.bends;
    const moved = bends.map((bend, at) => (!isAlone || at === line.labelIndex ? shift(bend, by) : bend));
    return [id, { bends: moved, labelIndex: line.labelIndex }];
  });
  return new Map(placed);
}

/** The first place at or below `wanted` where a new box covers no other. */
export function freePlace({ boxes }: Scene, wanted: Point, size: Size): Point {
  const gap = 130;
  const overlaps = (a: Box, b: Box) =>
    a.x < b.x + b.width + gap &&
    b.x < a.x + a.width + gap &&
    a.y < b.y + b.height + gap &&
    b.y < a.y + a.height + gap;
  let box = boxAround(wanted, size);
  while ([...boxes.values()].some((other) => overlaps(box, other))) box = { ...box, y: box.y + 16 };
  return { x: box.x, y: box.y };
}
