import { useEffect, useRef, useState } from "react";
import { time } from "./format";

const MARGIN = { left: 62, right: 10, top: 10, bottom: 22 };

export interface Series {
  name: string;
  /** One for each time. */
  values: number[];
}

interface Props {
  label: string;
  times: number[];
  /** The first is filled, and the second dashed. */
  series: Series[];
  format: (value: number) => string;
  /** Times that get an upright line. */
  marks?: { name: string; times: number[] };
  /** For a level that is far from zero, whose movement is what matters. */
  isZoomed?: boolean;
  height?: number;
}

function useWidth() {
  const element = useRef<HTMLElement>(null);
  const [width, setWidth] = useState(0);
  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry?.contentRect.width ?? 0));
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return [element, width] as const;
}

/** Values over time. The legend gives those under the pointer, or else the last. */
export function Chart({ label, times, series, format, marks, isZoomed, height = 170 }: Props) {
  const [element, width] = useWidth();
  const [pointed, setPointed] = useState<number>();
  const [first = 0, last = 0] = [times[0], times.at(-1)];
  const all = series.flatMap((it) => it.values);
  const high = Math.max(2, ...all);
  // At least a fiftieth, so that noise does not look like a trend.
  const low = isZoomed ? Math.min(...all, high * 0.98) : 0;
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const x = (at: number) => MARGIN.left + ((at - first) / (last - first || 1)) * (right - MARGIN.left);
  const y = (value: number) => bottom - ((value - low) / (high - low)) * (bottom - MARGIN.top);
  const line = ({ values }: Series) =>
    values.map((value, at) => `${x(times[at] ?? 0)},${y(value)}`).join(" ");
  const shown = pointed ?? times.length - 1;
  const shownTime = times[shown] ?? last;

  return (
    <figure ref={element} className="chart">
      {times.length < 2 && <p className="muted">There is no history yet. It begins when the node starts.</p>}
      {times.length > 1 && width > 0 && (
        <>
          <svg
            {...{ width, height }}
            role="img"
            aria-label={label}
            onPointerLeave={() => setPointed(undefined)}
            onPointerMove={({ clientX, currentTarget }) => {
              const at = clientX - currentTarget.getBoundingClientRect().left;
              setPointed(
                Math.max(
                  0,
                  times.findLastIndex((it) => x(it) <= at),
                ),
              );
            }}
          >
            {[low, Math.round((low + high) / 2), high].map((value) => (
              <g key={value} transform={`translate(0 ${y(value)})`}>
                <line className="grid" x1={MARGIN.left} x2={right} />
                <text x={MARGIN.left - 8} dy="0.35em" textAnchor="end">
                  {format(value)}
                </text>
              </g>
            ))}
            <text x={MARGIN.left} y={height - 4}>
              {time(first)}
            </text>
            <text x={right} y={height - 4} textAnchor="end">
              {time(last)}
            </text>
            {series[0] && (
              <polygon
                className="area"
                points={`${x(first)},${bottom} ${line(series[0])} ${right},${bottom}`}
              />
            )}
            <path
              className="mark"
              d={marks?.times.map((at) => `M${x(at)} ${MARGIN.top}V${bottom}`).join("")}
            />
            {series.map((it, at) => (
              <polyline key={it.name} className={`series-${at}`} points={line(it)} />
            ))}
            {pointed !== undefined && <path className="pointer" d={`M${x(shownTime)} 0V${bottom}`} />}
          </svg>
          <figcaption>
            {series.map(({ name, values }, at) => (
              <span key={name} className={`key series-${at}`}>
                {name} <strong>{format(values[shown] ?? 0)}</strong>
              </span>
            ))}
            {marks && <span className="key mark">{marks.name}</span>}
            {pointed !== undefined && <span>at {time(shownTime)}</span>}
          </figcaption>
        </>
      )}
    </figure>
  );
}
