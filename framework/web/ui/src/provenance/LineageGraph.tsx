import { Controls, ReactFlow, type Node, type NodeTypes } from "@xyflow/react";
import { File } from "lucide-react";
import { useMemo, useRef } from "react";
import { firstView } from "../canvas/viewport";
import { instant, shortType } from "../kit/format";
import { boxAround, layOut } from "../kit/graph";
import { Wires } from "../kit/Wires";
import { EVENT_LOOKS } from "./events";

const SIZES = { EVENT: { width: 232, height: 56 }, FLOWFILE: { width: 132, height: 30 } };
const LEAST_FIRST_ZOOM = 0.75;

interface Step {
  id: string;
  type: keyof typeof SIZES;
  flowFileUuid: string;
  eventType?: string;
  componentType?: string;
  millis: number;
}

export interface Lineage {
  nodes: Step[];
  links: { sourceId: string; targetId: string; flowFileUuid: string }[];
  errors: string[];
  partial: boolean;
}

type StepData = { step: Step; isCurrent: boolean; onPick: (step: Step) => void };

function EventNode({ data: { step, isCurrent, onPick } }: { data: StepData }) {
  return (
    <button className="step" aria-pressed={isCurrent} onClick={() => onPick(step)}>
      <span className={`badge ${EVENT_LOOKS[step.eventType ?? ""] ?? ""}`}>{step.eventType}</span>
      <span className="muted clip">
        {shortType(step.componentType ?? "")} · {instant(step.millis).slice(11)}
      </span>
    </button>
  );
}

function FlowFileNode({ data: { step, isCurrent, onPick } }: { data: StepData }) {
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

function draw({ nodes, links }: Lineage, uuid: string) {
  const numbered = links.map((it, at) => ({ id: String(at), from: it.sourceId, to: it.targetId }));
  const { centres, routes } = layOut(new Map(nodes.map((it) => [it.id, SIZES[it.type]])), numbered, 34);
  return {
    placed: nodes.map((step) => ({
      step,
      box: boxAround(centres.get(step.id) ?? { x: 0, y: 0 }, SIZES[step.type]),
    })),
    wires: links.map((it, at) => ({
      points: routes.get(String(at))?.points ?? [],
      look: it.flowFileUuid === uuid ? "selected" : "",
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
    return { id: step.id, type: step.type, position: { x, y }, ...size, measured: size, data };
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
          // Of a family too large to read at once, the FlowFile that was asked for is shown.
          const isLarge = placed.length > 30;
          const boxes = placed.filter((it) => !isLarge || it.step.flowFileUuid === uuid).map((it) => it.box);
          void flow.setViewport(firstView(boxes, screen, LEAST_FIRST_ZOOM));
        }}
      >
        <Wires wires={wires} />
        <Controls showInteractive={false} />
      </ReactFlow>
    </div>
  );
}
