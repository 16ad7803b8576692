import { Background, Controls, MiniMap, ReactFlow, useReactFlow, useViewportStore } from "@xyflow/react";
import type { OnConnectEnd, OnNodesChange } from "@xyflow/react";
import { useRef, type KeyboardEvent, type MouseEvent } from "react";
import type { Drawing, Point } from "../api/flow";
import { useUser } from "../api/queries";
import { CreateConnection } from "../editors/ConnectionDialog";
import { openDialog } from "../kit/dialogs";
import { centreOf } from "../kit/graph";
import { Wires } from "../kit/Wires";
import { askToDelete, open } from "./actions";
import { CARDS, IsFar } from "./cards";
import { moveTo } from "./geometry";
import { useNodes, type CardNode } from "./useNodes";
import type { Stage } from "./useScene";
import { firstView, lastViews } from "./viewport";

/** Below this zoom, cards show only what can still be read. */
const FAR_ZOOM = 0.65;
/** Below this one nothing can, and they show only their state. */
const REMOTE_ZOOM = 0.16;

interface Props {
  drawing: Drawing;
  stage: Stage;
  /** A component to bring into view. */
  wanted: string | null;
  selection: ReadonlySet<string>;
  onSelect: (change: (old: ReadonlySet<string>) => ReadonlySet<string>) => void;
  onMenu: (at: Point) => void;
}

export function Canvas({ drawing, stage, wanted, selection, onSelect, onMenu }: Props) {
  const { nodes, wires } = useNodes(drawing, stage.scene, selection);
  const [flow, { isOperator }] = [useReactFlow(), useUser()];
  const isFar = useViewportStore((it) => it.transform[2] < FAR_ZOOM);
  const isRemote = useViewportStore((it) => it.transform[2] < REMOTE_ZOOM);
  const element = useRef<HTMLDivElement>(null);

  function showFirstView() {
    const screen = element.current?.getBoundingClientRect() ?? { width: 0, height: 0 };
    const view = lastViews.get(drawing.id) ?? firstView([...stage.scene.boxes.values()], screen);
    void flow.setViewport(view);
    const box = stage.scene.boxes.get(wanted ?? "");
    if (box) void flow.setCenter(centreOf(box).x, centreOf(box).y, { zoom: Math.max(view.zoom, 0.9) });
  }

  const onNodesChange: OnNodesChange<CardNode> = (changes) => {
    const picks = changes.getByType("select");
    if (picks.length > 0) {
      onSelect((old) => {
        const next = new Set(old);
        for (const { id, selected } of picks) next[selected ? "add" : "delete"](id);
        return next;
      });
    }
    const moves = changes.getByType("position");
    const positions = moves.flatMap(({ id, position }) => (position ? [{ id, position }] : []));
    if (positions.length === 0) return;
    stage[moves.some((it) => it.dragging) ? "preview" : "save"](moveTo(stage.scene, positions));
  };

  // A connection may be dropped anywhere on its destination, as in NiFi.
  const onConnectEnd: OnConnectEnd = (event, { fromNode }) => {
    const point = "changedTouches" in event ? event.changedTouches[0] : event;
    const under = point && document.elementFromPoint(point.clientX, point.clientY);
    const id = under?.closest<HTMLElement>(".react-flow__node")?.dataset.id;
    const to = drawing.parts.find((it) => it.id === id && it.kind !== "labels" && it.kind !== "connections");
    if (fromNode && to) openDialog(<CreateConnection group={drawing.id} from={fromNode.id} to={to.id} />);
  };

  function onKeyDown(event: KeyboardEvent) {
    const chosen = drawing.parts.filter((it) => selection.has(it.id));
    const focused = event.target instanceof HTMLElement ? event.target.dataset.id : undefined;
    if (["Delete", "Backspace"].includes(event.key) && isOperator && chosen[0]) askToDelete(chosen, drawing);
    else if (event.key === "Enter" && chosen[0] && chosen[0].id === focused) open(chosen[0]);
    else return;
    event.preventDefault();
  }

  function showMenu(event: MouseEvent | globalThis.MouseEvent, ids: string[]) {
    event.preventDefault();
    onSelect((old) => (ids[0] && old.has(ids[0]) ? old : new Set(ids)));
    onMenu({ x: event.clientX, y: event.clientY });
  }

  return (
    <div
      ref={element}
      className={`graph ${isFar ? "is-far" : ""} ${isRemote ? "is-remote" : ""} ${isOperator ? "" : "is-read-only"}`}
      onKeyDown={onKeyDown}
    >
      <IsFar value={isFar}>
        <ReactFlow
          aria-label="Canvas"
          nodes={nodes}
          nodeTypes={CARDS}
          minZoom={0.05}
          maxZoom={1.5}
          onlyRenderVisibleElements
          elevateNodesOnSelect={false}
          zoomOnDoubleClick={false}
          connectOnClick={false}
          connectionDragThreshold={8}
          deleteKeyCode={null}
          nodesDraggable={isOperator}
          nodesConnectable={isOperator}
          onInit={showFirstView}
          onMoveEnd={(_, view) => lastViews.set(drawing.id, view)}
          onNodesChange={onNodesChange}
          onConnectEnd={onConnectEnd}
          onNodeDoubleClick={(_, node) => open(node.data.part)}
          onNodeContextMenu={(event, node) => showMenu(event, [node.id])}
          onSelectionContextMenu={(event) => showMenu(event, [...selection])}
          onPaneContextMenu={(event) => showMenu(event, [])}
        >
          {!isFar && <Background gap={24} />}
          <Wires wires={wires} />
          <Controls showInteractive={false} />
          {nodes.length > 20 && <MiniMap pannable zoomable nodeClassName={(node) => node.type ?? ""} />}
        </ReactFlow>
      </IsFar>
    </div>
  );
}
