/** The small pieces that every view is made of. */

import type { UseQueryResult } from "@tanstack/react-query";
import { CircleAlert, Info, TriangleAlert, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { messageOf } from "../api/client";
import { sentence, withoutName } from "./format";

export type Tone = "info" | "warning" | "critical";

interface CalloutProps {
  tone: Tone;
  /** For a state whose text keeps changing, which a screen reader should not announce each time. */
  isStanding?: boolean;
  children: ReactNode;
}

export function Callout({ tone, isStanding, children }: CalloutProps) {
  const Icon = { info: Info, warning: TriangleAlert, critical: CircleAlert }[tone];
  return (
    <div className={`callout ${tone}`} role={tone === "critical" && !isStanding ? "alert" : undefined}>
      <Icon />
      <div>{children}</div>
    </div>
  );
}

export function Empty({
  icon: Icon,
  title,
  children,
}: {
  icon: LucideIcon;
  title: string;
  children?: ReactNode;
}) {
  return (
    <div className="empty">
      <Icon />
      <h3>{title}</h3>
      {children}
    </div>
  );
}

interface LoadedProps<T> {
  query: Pick<UseQueryResult<T>, "data" | "error">;
  children: (data: T) => ReactNode;
}

/** What was last read stays in view when a later reading fails; the banner then says so. */
export function Loaded<T>({ query: { data, error }, children }: LoadedProps<T>) {
  if (data !== undefined) return children(data);
  if (error) return <Callout tone="critical">{messageOf(error)}</Callout>;
  return <p className="loading">Loading…</p>;
}

interface TitledProps {
  title: string;
  tools?: ReactNode;
  children: ReactNode;
}

export function Page({ title, about, tools, children }: TitledProps & { about?: ReactNode }) {
  return (
    <main className="page">
      <header>
        <div>
          <h1>{title}</h1>
          <p className="muted">{about}</p>
        </div>
        <div className="row">{tools}</div>
      </header>
      {children}
    </main>
  );
}

export function Card({ title, tools, children }: TitledProps) {
  return (
    <section className="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div className="row">{tools}</div>
      </header>
      {children}
    </section>
  );
}

/** Names and their values. One without a value is left out. */
export function Facts({ facts }: { facts: Record<string, ReactNode> }) {
  const known = Object.entries(facts).filter(([, value]) => value !== undefined && value !== "");
  return (
    <dl className="facts">
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** A heading that starts with `#` is over figures, and one in brackets is only read out. */
export function Table({ headings, children }: { headings: string[]; children: ReactNode }) {
  return (
    <table>
      <thead>
        <tr>
          {headings.map((text) => (
            <th key={text} className={text.startsWith("#") ? "number" : ""}>
              <span className={text.startsWith("(") ? "unseen" : ""}>{text.replace(/[#()]/g, "")}</span>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}

interface GaugeProps {
  label: string;
  /** From 0 to 1; none if there is no limit. */
  share: number | undefined;
  /** Without it, the colour follows the share. */
  tone?: "heap" | "swap" | "plain" | Tone;
}

export function Gauge({ label, share, tone }: GaugeProps) {
  if (share === undefined)
    return <span className="gauge unlimited" role="img" aria-label={`${label}: no limit`} />;
  const percent = Math.min(100, Math.round(100 * share));
  const colour = tone ?? (percent >= 100 ? "critical" : percent > 60 ? "warning" : "plain");
  return (
    <span className={`gauge ${colour}`} role="meter" aria-label={label} aria-valuenow={percent}>
      <span style={{ width: `${share > 0 ? Math.max(percent, 1) : 0}%` }} />
    </span>
  );
}

/** A descriptor's text, in which backticks mark code. */
export function Prose({ text }: { text: string }) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part));
}

/** Why a component is invalid. */
export function Problems({
  of: { name, validationErrors: problems },
}: {
  of: { name: string; validationErrors?: string[] };
}) {
  return (
    problems && (
      <Callout tone="warning">
        {problems.map((problem) => (
          <p key={problem}>{sentence(withoutName(problem, name))}</p>
        ))}
      </Callout>
    )
  );
}
