/** The flow's design, as the API gives it. Only the fields that the UI reads are named. */

import type { OnNode } from "./cluster";

/** What stands for a secret that is set. */
export const MASK = "********";

export interface Point {
  x: number;
  y: number;
}

export interface Entity<C> {
  id: string;
  revision: { version: number };
  component: C;
}

export interface BulletinEntity extends OnNode {
  id: number;
  sourceId?: string;
  timestampIso: string;
  bulletin: { category: string; level: string; sourceName?: string; message: string };
}

interface Placed {
  parentGroupId: string;
  position: Point & { unplaced?: boolean };
}

export interface Descriptor {
  name: string;
  description: string;
  defaultValue?: string;
  allowableValues?: { allowableValue: { value: string; displayName: string } }[];
  required: boolean;
  sensitive: boolean;
  dynamic: boolean;
  supportsEl: boolean;
  identifiesControllerService?: string;
}

export type Properties = Record<string, string | null>;

export interface Configurable {
  properties: Properties;
  descriptors: Record<string, Descriptor>;
  sensitiveDynamicPropertyNames: string[];
  comments: string;
  bulletinLevel: string;
}

export interface ProcessorConfig extends Configurable {
  schedulingStrategy: string;
  schedulingPeriod: string;
  executionNode: string;
  concurrentlySchedulableTaskCount: number;
  runDurationMillis: number;
  penaltyDuration: string;
  yieldDuration: string;
  autoTerminatedRelationships: string[];
  retriedRelationships: string[];
  retryCount: number;
  backoffMechanism: string;
  maxBackoffPeriod: string;
}

export type RunState = "RUNNING" | "STOPPED" | "DISABLED" | "RUN_ONCE";

export interface Processor extends Placed {
  name: string;
  type: string;
  state: RunState;
  config: ProcessorConfig;
  relationships: { name: string; description: string }[];
  inputRequirement: string;
  supportsSensitiveDynamicProperties: boolean;
  extensionMissing: boolean;
  validationErrors?: string[];
}

export interface Port extends Placed {
  name: string;
  comments: string;
  state: RunState;
  validationErrors?: string[];
}

export interface Label extends Placed {
  label: string;
  width?: number;
  height?: number;
  style: Record<string, string | undefined>;
}

export interface InheritedBudget {
  value: string;
  source: "GROUP" | "NODE";
  groupName?: string;
}

export interface Limits {
  objectThreshold: number;
  dataSizeThreshold: string;
  expiration: string;
}

interface Limited {
  ownLimits: Partial<Limits>;
  inheritedLimits: Limits;
}

export interface Group extends Placed, Limited {
  name: string;
  comments: string;
  parameterContext?: { id: string; component: { name: string } };
  defaultMetadataHeapSwapBudget?: string;
  inheritedDefaultMetadataHeapSwapBudget: InheritedBudget;
  storageQuota?: string;
  provenanceRetention?: string;
  runningCount: number;
  stoppedCount: number;
  invalidCount: number;
  disabledCount: number;
}

export interface End {
  id: string;
  type: "PROCESSOR" | "FUNNEL" | "INPUT_PORT" | "OUTPUT_PORT";
  groupId: string;
  name?: string;
  running?: boolean;
}

export interface Connection extends Limited {
  parentGroupId: string;
  name: string;
  source: End;
  destination: End;
  selectedRelationships: string[];
  availableRelationships?: string[];
  backPressureObjectThreshold: number;
  backPressureDataSizeThreshold: string;
  metadataHeapSwapBudget?: string;
  inheritedMetadataHeapSwapBudget: InheritedBudget;
  prioritizers: string[];
  loadBalanceStrategy: string;
  loadBalancePartitionAttribute?: string;
  loadBalanceCompression: string;
  bends: Point[];
  labelIndex: number;
}

export interface Service extends Configurable {
  parentGroupId: string;
  name: string;
  type: string;
  state: "ENABLED" | "ENABLING" | "DISABLED";
  referencingComponents: Entity<{ name: string; state: string; referenceType: string }>[];
  validationErrors?: string[];
}

export interface Parameter {
  name: string;
  description: string;
  sensitive: boolean;
  value?: string;
  fromEnvironment?: string;
  fromFile?: string;
  referencingComponents: { id: string; component: { name: string } }[];
}

export interface ParameterContext {
  name: string;
  description: string;
  parameters: { parameter: Parameter }[];
  inheritedParameterContexts: { id: string; component: { name: string } }[];
  boundProcessGroups: { id: string; component: { name: string } }[];
}

/** Each kind of component, by its word in a path. */
export interface Kinds {
  processors: Processor;
  "process-groups": Group;
  "input-ports": Port;
  "output-ports": Port;
  funnels: Placed;
  labels: Label;
  connections: Connection;
  "controller-services": Service;
  "parameter-contexts": ParameterContext;
}

export type Kind = keyof Kinds;

/** A component that knows its kind. */
export type Part<K extends Kind = Kind> = { [P in K]: Entity<Kinds[P]> & { kind: P } }[K];

interface Breadcrumb {
  breadcrumb: { id: string; name: string };
  parentBreadcrumb?: Breadcrumb;
}

interface GroupFlow {
  id: string;
  breadcrumb: Breadcrumb;
  flow: {
    processors: Entity<Processor>[];
    processGroups: Entity<Group>[];
    inputPorts: Entity<Port>[];
    outputPorts: Entity<Port>[];
    funnels: Entity<Placed>[];
    labels: Entity<Label>[];
    connections: Entity<Connection>[];
  };
}

/** What is on the canvas. */
export type Drawn = Part<Exclude<Kind, "controller-services" | "parameter-contexts">>;

export interface Drawing {
  id: string;
  /** The groups from the root down to this one. */
  trail: { id: string; name: string }[];
  /** From the back to the front. */
  parts: Drawn[];
}

export function drawingOf({ processGroupFlow }: { processGroupFlow: GroupFlow }): Drawing {
  const { id, breadcrumb, flow } = processGroupFlow;
  const trailTo = (crumb?: Breadcrumb): Drawing["trail"] =>
    crumb ? [...trailTo(crumb.parentBreadcrumb), crumb.breadcrumb] : [];
  // An entity's status is left out, so that one whose design has not changed stays the same object.
  const of = <K extends Kind, C>(kind: K, all: Entity<C>[]) =>
    all.map(({ id, revision, component }) => ({ kind, id, revision, component }));
  const parts = [
    ...of("labels", flow.labels),
    ...of("input-ports", flow.inputPorts),
    ...of("processors", flow.processors),
    ...of("process-groups", flow.processGroups),
    ...of("funnels", flow.funnels),
    ...of("output-ports", flow.outputPorts),
    ...of("connections", flow.connections),
  ];
  return { id, trail: trailTo(breadcrumb), parts };
}

export function nameOf(part: Part): string {
  if (part.kind === "funnels") return "Funnel";
  if (part.kind === "labels") return "Label";
  if (part.kind === "process-groups") return part.component.name || "Flow";
  if (part.kind !== "connections") return part.component.name;
  const { source, destination } = part.component;
  return [source, destination].map((end) => end.name || "Funnel").join(" → ");
}

export interface DocumentedType {
  type: string;
  description: string;
}
