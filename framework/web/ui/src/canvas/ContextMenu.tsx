import { useEffect, useRef, type KeyboardEvent } from "react";
import type { Point } from "../api/flow";
import { Button } from "../kit/Button";
import type { Action } from "./actions";

const ITEM = { width: 190, height: 30 };

export function ContextMenu({ at, actions, onClose }: { at: Point; actions: Action[]; onClose: () => void }) {
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => element.current?.querySelector("button")?.focus(), []);

  function onKeyDown({ key, target }: KeyboardEvent) {
    if (key === "Escape") onClose();
    if (!(target instanceof HTMLElement)) return;
    const next = { ArrowDown: target.nextElementSibling, ArrowUp: target.previousElementSibling }[key];
    if (next instanceof HTMLElement) next.focus();
  }

  const left = Math.min(at.x, innerWidth - ITEM.width - 8);
  const top = Math.min(at.y, innerHeight - ITEM.height * (actions.length + 1));
  return (
    <div
      className="menu-backdrop"
      onClick={onClose}
      onContextMenu={(event) => {
        event.preventDefault();
        onClose();
      }}
    >
      <div
        ref={element}
        className="menu"
        role="menu"
        style={{ left, top, width: ITEM.width }}
        onKeyDown={onKeyDown}
      >
        {actions.map(({ label, icon, run }) => (
          <Button key={label} role="menuitem" look="quiet" label={label} icon={icon} onClick={run} />
        ))}
      </div>
    </div>
  );
}
