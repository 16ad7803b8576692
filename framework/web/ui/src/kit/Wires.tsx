import { ViewportPortal } from "@xyflow/react";
import { memo } from "react";
import type { Point } from "../api/flow";

const CORNER = 24;
const ARROW = 11;

export interface Wire {
  points: Point[];
  /** A class name. */
  look: string;
}

/** The point so far along the way from one to the other, but no further than half. */
function towards(from: Point, to: Point, distance: number): Point {
  const share = Math.min(0.5, distance / (Math.hypot(to.x - from.x, to.y - from.y) || 1));
  return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
}

const xy = ({ x, y }: Point) => `${Math.round(x)} ${Math.round(y)}`;

function outline(points: Point[]): string {
  const steps = points.map((point, at) => {
    const [before, after] = [points[at - 1], points[at + 1]];
    if (!before) return `M${xy(point)}`;
    if (after)
      return `L${xy(towards(point, before, CORNER))}Q${xy(point)} ${xy(towards(point, after, CORNER))}`;
    const angle = Math.atan2(before.y - point.y, before.x - point.x);
    const barb = (turn: number) =>
      xy({ x: point.x + ARROW * Math.cos(angle + turn), y: point.y + ARROW * Math.sin(angle + turn) });
    return `L${xy(point)}M${barb(0.5)}L${xy(point)}L${barb(-0.5)}`;
  });
  return steps.join("");
}

/** Arrows under a graph's nodes. One picture for all pans far faster than an element for each. */
export const Wires = memo(function Wires({ wires }: { wires: Wire[] }) {
  return (
    <ViewportPortal>
      <svg className="wires" aria-hidden>
        {wires.map(({ points, look }, at) => (
          <path key={at} className={look} d={outline(points)} />
        ))}
      </svg>
    </ViewportPortal>
  );
});
