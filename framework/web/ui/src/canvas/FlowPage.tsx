import { ReactFlowProvider } from "@xyflow/react";
import { Workflow } from "lucide-react";
import { useState } from "react";
import type { Drawing, Point } from "../api/flow";
import { useDrawing, useGroup, useStatuses, useUser } from "../api/queries";
import { Empty, Loaded } from "../kit/parts";
import { actionsFor } from "./actions";
import { Canvas } from "./Canvas";
import { ContextMenu } from "./ContextMenu";
import { Inspector } from "./Inspector";
import { Toolbar } from "./Toolbar";
import { useScene } from "./useScene";

/** `wanted` is a component to select and bring into view. */
export function FlowPage({ group, wanted }: { group: string; wanted: string | null }) {
  return (
    <Loaded query={useDrawing(group)}>
      {(drawing) => (
        <ReactFlowProvider>
          <Workbench drawing={drawing} wanted={wanted} />
        </ReactFlowProvider>
      )}
    </Loaded>
  );
}

function Workbench({ drawing, wanted }: { drawing: Drawing; wanted: string | null }) {
  const [selection, setSelection] = useState<ReadonlySet<string>>(new Set(wanted ? [wanted] : []));
  const [menu, setMenu] = useState<Point>();
  const [stage, { isOperator }] = [useScene(drawing), useUser()];
  const [group, statuses] = [useGroup(drawing.id).data, useStatuses(drawing.id).data];
  const selected = drawing.parts.filter((it) => selection.has(it.id));
  const parts = selected.length === 0 && group ? [group] : selected;
  const actions = actionsFor(parts, drawing, statuses).filter((it) => isOperator || it.isHarmless);
  return (
    <main className="workbench">
      <Toolbar drawing={drawing} stage={stage} onAdded={(id) => setSelection(new Set([id]))} />
      <Canvas {...{ drawing, stage, wanted, selection }} onSelect={setSelection} onMenu={setMenu} />
      {drawing.parts.length === 0 && (
        <Empty icon={Workflow} title="This group is empty">
          {isOperator && (
            <p>Add a processor, or import a flow: Stoplog's YAML, or a flow definition from NiFi.</p>
          )}
        </Empty>
      )}
      <Inspector group={drawing.id} {...{ parts, statuses, actions }} />
      {menu && actions.length > 0 && (
        <ContextMenu at={menu} actions={actions} onClose={() => setMenu(undefined)} />
      )}
    </main>
  );
}
