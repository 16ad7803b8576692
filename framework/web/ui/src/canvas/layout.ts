/** Places for components that have none. */

import type { Drawing, Point } from "../api/flow";
import { boundsOf, boxAround, islands, layOut, shift, type Picture, type Size } from "../kit/graph";
import { linksOf, LOOP_REACH, sizeOf, SIZES, type Bends, type Placements } from "./geometry";

const GAP = 72;
const ISLAND_GAP = 120;
/** The shape that the islands are packed towards: about that of a screen. */
const ASPECT = 1.6;

/** The corner of each picture, in rows. */
function pack(pictures: Picture[], origin: Point): Point[] {
  const area = pictures.reduce((sum, it) => sum + (it.width + ISLAND_GAP) * (it.height + ISLAND_GAP), 0);
  const rowWidth = Math.sqrt(area * ASPECT);
  let [x, y, bottom] = [0, 0, 0];
  return pictures.map(({ width, height }) => {
    if (x > rowWidth) [x, y] = [0, bottom + ISLAND_GAP];
    const corner = shift(origin, { x, y });
    [x, bottom] = [x + width + ISLAND_GAP, Math.max(bottom, y + height)];
    return corner;
  });
}

function bendsOf({ points, label }: { points: Point[]; label: Point }, corner: Point): Bends {
  const inner = points.slice(1, -1);
  // Without bends, it stays straight when one of its ends is moved.
  if (inner.length === 1 && points.every((it) => Math.abs(it.x - label.x) < 1))
    return { bends: [], labelIndex: 0 };
  const labelIndex = Math.max(
    0,
    inner.findIndex((it) => Math.abs(it.y - label.y) < 1),
  );
  return { bends: inner.map((it) => shift(it, corner)), labelIndex };
}

/** Lays out the components that have these sizes. */
function arrange(drawing: Drawing, sizes: Map<string, Size>, origin: Point): Placements {
  const links = linksOf(drawing).filter(({ from, to }) => sizes.has(from) && sizes.has(to));
  const placements = new Map<string, { position: Point } | Bends>();
  const room = new Map(sizes);
  for (const { id, from } of links.filter((it) => it.from === it.to)) {
    const { width, height } = sizes.get(from) ?? SIZES.processors;
    room.set(from, { width: width + 2 * LOOP_REACH + SIZES.connections.width, height });
    placements.set(id, { bends: [], labelIndex: 0 });
  }
  const pictures = islands(sizes.keys(), links).map((island) => {
    const own = new Map(island.nodes.map((id) => [id, room.get(id) ?? SIZES.processors]));
    return layOut(
      own,
      island.links.filter((it) => it.from !== it.to),
      GAP,
      SIZES.connections,
    );
  });
  pack(pictures, origin).forEach((corner, at) => {
    for (const [id, centre] of pictures[at]?.centres ?? []) {
      placements.set(id, { position: shift(boxAround(centre, sizes.get(id) ?? SIZES.processors), corner) });
    }
    for (const [id, route] of pictures[at]?.routes ?? []) placements.set(id, bendsOf(route, corner));
  });
  return placements;
}

/** To the right of those that have a place. */
export function placeUnplaced(drawing: Drawing): Placements {
  const all = drawing.parts.filter((it) => it.kind !== "connections");
  const unplaced = all.filter((it) => it.component.position.unplaced);
  const placed = all
    .filter((it) => !it.component.position.unplaced)
    .map((it) => ({ ...it.component.position, ...sizeOf(it) }));
  const { x, y, width } = boundsOf(placed.length ? placed : [{ x: 0, y: 0, width: 0, height: 0 }]);
  return arrange(drawing, new Map(unplaced.map((it) => [it.id, sizeOf(it)])), {
    x: x + width + ISLAND_GAP,
    y,
  });
}

export function placeAll(drawing: Drawing): Placements {
  const all = drawing.parts.filter((it) => it.kind !== "connections");
  return arrange(drawing, new Map(all.map((it) => [it.id, sizeOf(it)])), { x: ISLAND_GAP, y: 0 });
}
