/** What part of a graph is in view when it is opened. */

import type { Viewport } from "@xyflow/react";
import { boundsOf, centreOf, type Box, type Size } from "../kit/graph";

const MARGIN = 36;
/** That at which the names on a canvas can still be read. */
const LEAST_ZOOM = 0.34;

/** Where the user was in each group. */
export const lastViews = new Map<string, Viewport>();

/** All of it, if that is legible at `leastZoom` or more; or else its top left. */
export function firstView(boxes: Box[], screen: Size, leastZoom = LEAST_ZOOM): Viewport {
  if (boxes.length === 0) return { x: 0, y: 0, zoom: 1 };
  const all = boundsOf(boxes);
  const [width, height] = [screen.width - 2 * MARGIN, screen.height - 2 * MARGIN];
  const zoom = Math.max(leastZoom, Math.min(1, width / all.width, height / all.height));
  // The corner of the bounds may be empty, so the view starts at what is in the topmost rows.
  const top = boundsOf(boxes.filter((it) => it.y < all.y + height / zoom));
  const isNarrow = top.width * zoom <= width + 1;
  return {
    x: isNarrow ? screen.width / 2 - centreOf(top).x * zoom : MARGIN - top.x * zoom,
    y: MARGIN + Math.max(0, height - all.height * zoom) / 2 - all.y * zoom,
    zoom,
  };
}
