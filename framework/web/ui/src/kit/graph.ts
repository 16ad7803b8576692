/** The shape of a graph, and a picture of it that flows downwards. */

import { Graph, layout } from "@dagrejs/dagre";
import type { Point } from "../api/flow";

export interface Size {
  width: number;
  height: number;
}

export type Box = Point & Size;

export interface Link {
  id: string;
  from: string;
  to: string;
}

/** The sets of nodes that links join, with their links. */
export function islands<L extends Link>(nodes: Iterable<string>, links: L[]) {
  const touching = new Map<string, L[]>([...nodes].map((id) => [id, []]));
  for (const link of links) for (const end of [link.from, link.to]) touching.get(end)?.push(link);
  const found: { nodes: string[]; links: L[] }[] = [];
  for (const first of touching.keys()) {
    const island = { nodes: new Set([first]), links: new Set<L>() };
    for (const id of island.nodes) {
      for (const link of touching.get(id) ?? []) {
        island.links.add(link);
        island.nodes.add(link.from).add(link.to);
      }
      touching.delete(id);
    }
    found.push({ nodes: [...island.nodes], links: [...island.links] });
  }
  return found;
}

export interface Picture extends Size {
  /** The middle of each node. */
  centres: Map<string, Point>;
  /** Each link's points from end to end, and the middle of its label. */
  routes: Map<string, { points: Point[]; label: Point }>;
}

export function layOut(nodes: Map<string, Size>, links: Link[], gap: number, label?: Size): Picture {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ nodesep: gap, ranksep: gap, edgesep: gap / 2 });
  // Numbered, as dagre keeps its nodes under their names in plain objects.
  const numbers = new Map([...nodes.keys()].map((id, at) => [id, String(at)]));
  const boxes = [...nodes].map(([id, { width, height }], at) => {
    const box = { width, height, x: 0, y: 0 };
    graph.setNode(String(at), box);
    return [id, box] as const;
  });
  const edges = links.map(({ id, from, to }, at) => {
    const edge = { ...label, labelpos: "c", x: 0, y: 0, points: [] as Point[] };
    graph.setEdge(numbers.get(from) ?? "", numbers.get(to) ?? "", edge, String(at));
    return [id, edge] as const;
  });
  layout(graph);
  const { width = 0, height = 0 } = graph.graph() as Partial<Size>;
  const routes = new Map(edges.map(([id, { points, x, y }]) => [id, { points, label: { x, y } }]));
  return { width, height, centres: new Map(boxes), routes };
}

export function boundsOf(boxes: Box[]): Box {
  const x = Math.min(...boxes.map((it) => it.x));
  const y = Math.min(...boxes.map((it) => it.y));
  const width = Math.max(...boxes.map((it) => it.x + it.width)) - x;
  return { x, y, width, height: Math.max(...boxes.map((it) => it.y + it.height)) - y };
}

export const centreOf = (box: Box): Point => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });

export function boxAround({ x, y }: Point, { width, height }: Size): Box {
  return { x: Math.round(x - width / 2), y: Math.round(y - height / 2), width, height };
}

export const shift = (point: Point, by: Point): Point => ({
  x: Math.round(point.x + by.x),
  y: Math.round(point.y + by.y),
});
