/** Labelled controls. */

import { useEffect, useId, useRef, useState, type ReactNode } from "react";
import type { Check } from "./units";

interface Labelled {
  label: string;
  hint?: ReactNode;
}

export interface Bound<T> {
  value: T;
  onChange: (value: T) => void;
}

/** A form's values, and those of them that differ from what it began with. */
export function useDraft<T extends object>(initial: T) {
  const [first] = useState(initial);
  const [values, setValues] = useState(initial);
  const changed = Object.entries(values).filter(
    ([name, value]) => JSON.stringify(value) !== JSON.stringify(first[name as keyof T]),
  );
  return {
    values,
    changes: Object.fromEntries(changed) as Partial<T>,
    bind: <K extends keyof T>(name: K): Bound<T[K]> => ({
      value: values[name],
      onChange: (value) => setValues((old) => ({ ...old, [name]: value })),
    }),
  };
}

export type Draft<T extends object> = ReturnType<typeof useDraft<T>>;

interface FrameProps extends Labelled {
  id: string;
  problem?: string;
  beside?: ReactNode;
  children: ReactNode;
}

function Frame({ id, label, hint, problem, beside, children }: FrameProps) {
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <div className="row">
        {children}
        {beside}
      </div>
      <div id={`${id}-about`} className="hint" aria-live="polite">
        {problem && <p className="problem">{problem}</p>}
        {hint}
      </div>
    </div>
  );
}

interface TextProps extends Labelled, Bound<string> {
  check?: Check;
  type?: "text" | "password" | "search" | "datetime-local";
  placeholder?: string;
  required?: boolean;
  autoComplete?: string;
  beside?: ReactNode;
}

/** What fails its check is marked at once, and keeps its form from being submitted. */
export function TextField({ label, hint, check, beside, onChange, ...input }: TextProps) {
  const [id, element, problem] = [useId(), useRef<HTMLInputElement>(null), check?.(input.value)];
  useEffect(() => element.current?.setCustomValidity(problem ?? ""), [element, problem]);
  return (
    <Frame {...{ id, label, hint, problem, beside }}>
      <input
        id={id}
        ref={element}
        autoComplete="off"
        spellCheck={false}
        aria-describedby={`${id}-about`}
        aria-invalid={problem !== undefined}
        onChange={(event) => onChange(event.target.value)}
        {...input}
      />
    </Frame>
  );
}

export function TextArea({ label, hint, value, onChange }: Labelled & Bound<string>) {
  const id = useId();
  return (
    <Frame {...{ id, label, hint }}>
      <textarea id={id} rows={3} value={value} onChange={(event) => onChange(event.target.value)} />
    </Frame>
  );
}

/** A value, and what it is called. */
export type Choice = readonly [value: string, name: string];

/** A present value that is not among the choices is offered too, so that it is neither hidden nor lost. */
export function Options({ choices, value }: { choices: readonly Choice[]; value: string }) {
  const all = choices.some(([it]) => it === value) ? choices : [[value, value] as const, ...choices];
  return all.map(([it, name]) => (
    <option key={it} value={it}>
      {name}
    </option>
  ));
}

interface SelectProps extends Labelled, Bound<string> {
  choices: readonly Choice[];
  required?: boolean;
}

export function SelectField({ label, hint, choices, value, onChange, required }: SelectProps) {
  const id = useId();
  return (
    <Frame {...{ id, label, hint }}>
      <select {...{ id, value, required }} onChange={(event) => onChange(event.target.value)}>
        <Options choices={choices} value={value} />
      </select>
    </Frame>
  );
}

export function Checkbox({
  label,
  value,
  onChange,
  isBare,
}: Labelled & Bound<boolean> & { isBare?: boolean }) {
  return (
    <label className="checkbox">
      <input type="checkbox" checked={value} onChange={(event) => onChange(event.target.checked)} />
      <span className={isBare ? "unseen" : ""}>{label}</span>
    </label>
  );
}

/** Binds a checkbox to whether a list has an item. */
export function member({ value, onChange }: Bound<string[]>, item: string): Bound<boolean> {
  return {
    value: value.includes(item),
    onChange: (isIn) => onChange(isIn ? [...value, item] : value.filter((it) => it !== item)),
  };
}
