import { useMemo, useRef, useState } from "react";
import { update } from "../api/edits";
import type { Drawing } from "../api/flow";
import { attempt } from "../kit/notices";
import { sceneOf, type Placements } from "./geometry";
import { placeUnplaced } from "./layout";

/** Where everything is: as the node has it, else laid out, and over that the moves that are not yet saved. */
export function useScene(drawing: Drawing) {
  const [unsaved, setUnsaved] = useState<Placements>(new Map());
  const saving = useRef(Promise.resolve());
  const automatic = useMemo(() => placeUnplaced(drawing), [drawing]);
  const scene = useMemo(
    () => sceneOf(drawing, new Map([...automatic, ...unsaved])),
    [drawing, automatic, unsaved],
  );

  function preview(moves: Placements) {
    setUnsaved((old) => new Map([...old, ...moves]));
  }

  /** Also saves what was laid out, which would otherwise shift around what now has a place. */
  function save(moves: Placements) {
    const all = new Map([...[...automatic].filter(([id]) => !unsaved.has(id)), ...moves]);
    if (all.size === 0) return;
    preview(all);
    const write = async () => {
      for (const part of drawing.parts) {
        const placement = all.get(part.id);
        if (!placement) continue;
        // Or the node would take a position at the origin for none.
        await update(
          part,
          "position" in placement ? { position: { ...placement.position, unplaced: false } } : placement,
        );
      }
    };
    saving.current = saving.current.then(async () => {
      await attempt(write);
      setUnsaved((old) => new Map([...old].filter(([id, placement]) => all.get(id) !== placement)));
    });
  }

  return { scene, preview, save };
}

export type Stage = ReturnType<typeof useScene>;
