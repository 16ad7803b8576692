import { Controls, ReactFlow, type Node, type NodeTypes } from "@xyflow/react";
import { File } from "lucide-react";
import { useMemo, useRef } from "react";
import { firstView } from "../canvas/viewport";
import { count, instant } from "../kit/format";
import { boundsOf, boxAround, layOut } from "../kit/graph";
import { Wires } from "../kit/Wires";
import { EVENT_LOOKS } from "./events";
import type { Lineage, Step } from "./lineage";

const SIZES = { EVENT: { width: 232, height: 68 }, FLOWFILE: { width: 132, height: 30 } };
const LEAST_FIRST_ZOOM = 0.75;

type StepData = { step: Step; isCurrent: boolean; onPick: (step: Step) => void };

const typeOf = ({ event }: Step) => (event ? "EVENT" : "FLOWFILE");

function EventNode({ data: { step, isCurrent, onPick } }: { data: StepData }) {
  if (!step.event) return null;
  const { eventType, eventTimestamp, componentName, clusterNodeAddress } = step.event;
  return (
    <button className="step" aria-pressed={isCurrent} title={componentName} onClick={() => onPick(step)}>
      <span className={`badge ${EVENT_LOOKS[eventType] ?? ""}`}>{eventType}</span>
      <span className="clip">{componentName}</span>
      <span className="muted clip">
        {instant(eventTimestamp).slice(11)}
        {clusterNodeAddress && ` on ${clusterNodeAddress}`}
      </span>
    </button>
  );
}

function FlowFileNode({ data: { step, isCurrent, onPick } }: { data: StepData }) {
  if (step.folded) {
    return (
      <button className="step flowfile" title="Show more of them" onClick={() => onPick(step)}>
        {count(step.folded)} more
      </button>
    );
  }
  return (
    <button
      className="step flowfile"
      aria-pressed={isCurrent}
      title={`FlowFile ${step.id}`}
      onClick={() => onPick(step)}
    >
      <File /> <code>{step.id.slice(0, 8)}</code>
    </button>
  );
}

const NODE_TYPES: NodeTypes = { EVENT: EventNode, FLOWFILE: FlowFileNode };

function draw({ steps, links }: Lineage, uuid: string) {
  const { centres, routes } = layOut(new Map(steps.map((it) => [it.id, SIZES[typeOf(it)]])), links, 34);
  return {
    placed: steps.map((step) => ({
      step,
      box: boxAround(centres.get(step.id) ?? { x: 0, y: 0 }, SIZES[typeOf(step)]),
    })),
    wires: links.map((it) => ({
      points: routes.get(it.id)?.points ?? [],
      look: it.uuid === uuid ? "selected" : "",
    })),
  };
}

interface Props {
  lineage: Lineage;
  /** The FlowFile whose way is marked. */
  uuid: string;
  event: string | undefined;
  onPick: (step: Step) => void;
}

export function LineageGraph({ lineage, uuid, event, onPick }: Props) {
  const element = useRef<HTMLDivElement>(null);
  const { placed, wires } = useMemo(() => draw(lineage, uuid), [lineage, uuid]);
  const nodes = placed.map(({ step, box: { x, y, ...size } }): Node<StepData> => {
    const data = { step, onPick, isCurrent: step.id === event || step.id === uuid };
    return { id: step.id, type: typeOf(step), position: { x, y }, ...size, measured: size, data };
  });
  return (
    <div ref={element} className="graph">
      <ReactFlow
        aria-label="Lineage"
        nodes={nodes}
        nodeTypes={NODE_TYPES}
        nodesDraggable={false}
        nodesFocusable={false}
        minZoom={0.05}
        onInit={(flow) => {
          const screen = element.current?.getBoundingClientRect() ?? { width: 0, height: 0 };
          // Of a family too large to read at once, the present event is shown.
          const { width, height } = boundsOf(placed.map((it) => it.box));
          const isLarge = Math.min(screen.width / width, screen.height / height) < LEAST_FIRST_ZOOM;
          const boxes = placed.filter((it) => !isLarge || it.step.id === (event ?? uuid)).map((it) => it.box);
          void flow.setViewport(firstView(boxes, screen, LEAST_FIRST_ZOOM));
        }}
      >
        <Wires wires={wires} />
        <Controls showInteractive={false} />
      </ReactFlow>
    </div>
  );
}
