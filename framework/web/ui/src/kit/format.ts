/** Figures for people. Sizes are binary, as in NiFi. */

const whole = new Intl.NumberFormat("en-US");
const rough = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const brief = new Intl.NumberFormat("en-US", { notation: "compact" });

export const count = (number: number) => whole.format(number);
export const briefCount = (number: number) => brief.format(number);
export const plural = (number: number, noun: string) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const amount = (flowFiles: number, bytes: number) => `${count(flowFiles)} (${size(bytes)})`;

export function size(bytes: number): string {
  const units = ["B", "KB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const scaled = bytes / 1024 ** power;
  return `${scaled < 1000 ? rough.format(scaled) : count(Math.floor(scaled))} ${units[power] ?? ""}`;
}

export function span(millis: number): string {
  const seconds = millis / 1000;
  if (seconds < 1) return `${Math.round(millis)} ms`;
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)} h`;
  return `${count(Math.floor(seconds / 86_400))} days`;
}

/** Never rounds a part to none or to all. */
export function percent(part: number, total: number): string {
  const rounded = Math.round((100 * part) / Math.max(total, 1));
  if (rounded === 0 && part > 0) return "<1%";
  return rounded === 100 && part < total ? ">99%" : `${rounded}%`;
}

/** `2026-12-31 14:30:05.123`, in the browser's zone. */
export function instant(at: number | string): string {
  const date = new Date(at);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return local.toISOString().slice(0, -1).replace("T", " ");
}

export const dateTime = (at: number | string) => instant(at).slice(0, 19);
export const time = (at: number | string) => instant(at).slice(11, 19);

/** A class's name without its package. */
export const shortType = (type: string) => type.slice(type.lastIndexOf(".") + 1);

export const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** A problem without the name that the node puts before it. */
export function withoutName(problem: string, name: string): string {
  const at = problem.indexOf(`${name}: `);
  return at < 0 || problem.slice(0, at).includes(": ") ? problem : problem.slice(at + name.length + 2);
}
