import { Gauge } from "./parts";

export interface Ranked {
  id: string;
  name: string;
  value: number;
  text: string;
  href?: string;
}

/** The largest of some figures, as bars. */
export function Ranking({ rows, most, tone }: { rows: Ranked[]; most: number; tone: "heap" | "swap" }) {
  const shown = rows.toSorted((a, b) => b.value - a.value).slice(0, most);
  const largest = Math.max(1, shown[0]?.value ?? 0);
  return (
    <ol className="ranking">
      {shown.map(({ id, name, value, text, href }) => (
        <li key={id}>
          <a className="clip" href={href} title={name}>
            {name}
          </a>
          <span>{text}</span>
          <Gauge label={`${name}, against the largest`} share={value / largest} tone={tone} />
        </li>
      ))}
    </ol>
  );
}
