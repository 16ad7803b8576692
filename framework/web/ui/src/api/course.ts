/** Where each queue is heading. A status's five-minute figures are too slow for that when a stall has just begun. */

import type { ConnectionStatus } from "./status";

const WINDOW_MILLIS = 30_000;
/** A queue is on a course only if it has moved the same way in each of so many parts of the window. */
const PARTS = 3;

/** In milliseconds from now. */
export interface Course {
  fullIn?: number;
  emptyIn?: number;
}

interface Sample {
  at: number;
  count: number;
  bytes: number;
}

const samples = new Map<string, Sample[]>();

/** By how much it has grown each millisecond, or 0 if it has had no one direction. */
function steadyRate(all: Sample[], figure: "count" | "bytes"): number {
  const marks = Array.from(
    { length: PARTS + 1 },
    (_, part) => all[Math.round((part * (all.length - 1)) / PARTS)],
  );
  const rate = (from?: Sample, to?: Sample) =>
    from && to && to.at > from.at ? (to[figure] - from[figure]) / (to.at - from.at) : 0;
  const whole = rate(all[0], all.at(-1));
  return marks.slice(1).every((mark, part) => rate(marks[part], mark) * whole > 0) ? whole : 0;
}

/** Notes a status that has just been read, and gives it its course. */
export function noteCourse(status: ConnectionStatus) {
  const now = { at: performance.now(), count: status.flowFilesQueued, bytes: status.bytesQueued };
  const earlier = samples.get(status.id)?.filter((it) => now.at - it.at < WINDOW_MILLIS) ?? [];
  // Several views may read it at about the same time.
  const all = [...earlier.filter((it) => now.at - it.at > 1000), now];
  samples.set(status.id, all);
  const until = (room: number, rate: number) => (room > 0 && rate > 0 ? room / rate : Infinity);
  const fullIn = Math.min(
    until(status.backPressureObjectThreshold - now.count, steadyRate(all, "count")),
    until(status.backPressureBytesThreshold - now.bytes, steadyRate(all, "bytes")),
  );
  const emptyIn = until(now.count, -steadyRate(all, "count"));
  if (emptyIn < Infinity) status.course = { emptyIn };
  else if (fullIn < Infinity && !status.backPressure) status.course = { fullIn };
}
