/** Checks of what is being typed. They follow the node's grammar, and the node has the last word. */

const NUMBER = /^((?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)\s*(\D*)$/;
const SIZE_UNIT = /^(?:b|bytes?|([kmgt])i?b)$/;
const PERIOD_UNIT =
  /^(?:ns|ms|[smhdw]|(?:nano|milli|(?:nano|milli)?second|m?sec|min|minute|hr|hour|day|wk|week)s?)$/;

function split(text: string) {
  const [, number, unit] = NUMBER.exec(text.trim()) ?? [];
  return number ? { number: Number(number.replaceAll(",", "")), unit: unit?.toLowerCase() ?? "" } : undefined;
}

export function parseSize(text: string): number | undefined {
  const parts = split(text);
  const unit = parts && SIZE_UNIT.exec(parts.unit);
  return unit ? Math.floor(parts.number * 1024 ** "bkmgt".indexOf(unit[1] ?? "b")) : undefined;
}

/** Says what is wrong with a text, if anything. */
export type Check = (text: string) => string | undefined;

/** An empty text passes, as it stands for an inherited value. */
function measure(unit: RegExp, example: string, units: string): Check {
  return (text) => {
    const parts = split(text);
    if (text.trim() === "" || (parts && unit.test(parts.unit))) return undefined;
    if (text.trim().startsWith("-")) return "It cannot be negative.";
    if (parts) return `${parts.unit ? "Use one of the units" : "Add a unit:"} ${units}.`;
    return text.includes(",")
      ? "Use a point for a fraction."
      : `Write a number and a unit, such as ${example}.`;
  };
}

export const checkSize = measure(SIZE_UNIT, "10 MB", "B, KB, MB, GB or TB");
export const checkPeriod = measure(PERIOD_UNIT, "30 sec", "millis, sec, mins, hours, days or weeks");

export const checkCount: Check = (text) =>
  /^(?:[1-9]\d{0,2}(?:,\d{3}){1,4}|\d{1,15})$/.test(text.trim()) ? undefined : "Write a whole number.";

/** Of a text that {@link checkCount} has passed. */
export const parseCount = (text: string | undefined) =>
  text === undefined ? undefined : Number(text.replaceAll(",", ""));
