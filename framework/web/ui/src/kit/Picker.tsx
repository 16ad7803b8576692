import { useId, useState, type KeyboardEvent } from "react";
import { Prose } from "./parts";

const MOST_SHOWN = 100;

export interface Pickable {
  id: string;
  name: string;
  detail: string;
}

interface Props {
  label: string;
  items: Pickable[];
  onPick: (id: string) => void;
}

/** A list that is narrowed by typing, and worked with the arrow keys and Enter. */
export function Picker({ label, items, onPick }: Props) {
  const [text, setText] = useState("");
  const [active, setActive] = useState(0);
  const list = useId();
  const words = text.toLowerCase().split(/\s+/);
  const hasAll = (within: string) => words.every((word) => within.toLowerCase().includes(word));
  // How much of a name the typed words make up.
  const fitOf = (name: string) =>
    words.filter((word) => name.toLowerCase().includes(word)).join("").length / (name.length + 1);
  const matches = items
    .filter((it) => hasAll(`${it.name} ${it.detail}`) || it.id === text.trim())
    .map((it) => ({ ...it, fit: fitOf(it.name) }))
    .sort((a, b) => b.fit - a.fit || a.name.localeCompare(b.name));
  const shown = matches.slice(0, MOST_SHOWN);

  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      const next = Math.max(0, Math.min(active + step, shown.length - 1));
      setActive(next);
      document.getElementById(`${list}-${next}`)?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter" && shown[active]) {
      onPick(shown[active].id);
    } else return;
    event.preventDefault();
  }

  return (
    <div className="picker">
      <input
        role="combobox"
        autoFocus
        aria-label={label}
        aria-expanded
        aria-controls={list}
        aria-activedescendant={`${list}-${active}`}
        placeholder={label}
        value={text}
        onKeyDown={onKeyDown}
        onChange={(event) => {
          setText(event.target.value);
          setActive(0);
        }}
      />
      <ul id={list} role="listbox" aria-label="Matches">
        {shown.map(({ id, name, detail }, at) => (
          <li
            key={id}
            id={`${list}-${at}`}
            role="option"
            aria-selected={at === active}
            onClick={() => onPick(id)}
          >
            <strong>{name}</strong>
            <span className="muted">
              <Prose text={detail} />
            </span>
          </li>
        ))}
      </ul>
      {matches.length === 0 && <p className="muted">Nothing matches.</p>}
      {matches.length > shown.length && <p className="muted">There are more. Type to narrow the list.</p>}
    </div>
  );
}
