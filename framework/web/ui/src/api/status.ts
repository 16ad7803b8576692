/** How the flow and the node are doing, as the API gives it. */

import type { OnNode } from "./cluster";
import type { Course } from "./course";

interface Throughput {
  id: string;
  name: string;
  flowFilesIn: number;
  bytesIn: number;
  flowFilesOut: number;
  bytesOut: number;
}

export type RunStatus = "Running" | "Stopped" | "Disabled" | "Invalid";

export interface PortStatus extends Throughput {
  groupId: string;
  runStatus: RunStatus;
  activeThreadCount: number;
}

export interface ProcessorStatus extends PortStatus {
  type: string;
  bytesRead: number;
  bytesWritten: number;
  taskCount: number;
  tasksDurationNanos: number;
  runningTaskMillis: number[];
  waiting?: string;
  problem?: string;
}

export interface ConnectionStatus extends Throughput {
  groupId: string;
  sourceId: string;
  sourceName: string;
  destinationId: string;
  destinationName: string;
  flowFilesQueued: number;
  bytesQueued: number;
  percentUseCount?: number;
  percentUseBytes?: number;
  estimatedHeapBytes: number;
  transientHeapBytes: number;
  metadataHeapSwapBudgetBytes: number;
  flowFilesSwapped: number;
  swapBatches: number;
  pinnedContentBytes: number;
  backPressure: boolean;
  /** 0 is no limit. */
  backPressureObjectThreshold: number;
  backPressureBytesThreshold: number;
  /** The UI's own addition. */
  course?: Course;
  heaviestAttributes?: { sampledFlowFiles: number; attributes: { name: string; bytes: number }[] };
}

export interface GroupStatus extends Throughput {
  flowFilesQueued: number;
  bytesQueued: number;
  connectionStatusSnapshots: { connectionStatusSnapshot: ConnectionStatus }[];
  processorStatusSnapshots: { processorStatusSnapshot: ProcessorStatus }[];
  processGroupStatusSnapshots: { processGroupStatusSnapshot: GroupStatus }[];
  inputPortStatusSnapshots: { portStatusSnapshot: PortStatus }[];
  outputPortStatusSnapshots: { portStatusSnapshot: PortStatus }[];
}

/** All that a group's status tells of, by identifier. */
export interface Statuses {
  top: GroupStatus;
  groups: Map<string, GroupStatus>;
  processors: Map<string, ProcessorStatus>;
  ports: Map<string, PortStatus>;
  connections: Map<string, ConnectionStatus>;
  /** The group that each is in. */
  parents: Map<string, string>;
}

export function indexStatuses(top: GroupStatus): Statuses {
  const all: Statuses = {
    top,
    groups: new Map([[top.id, top]]),
    processors: new Map(),
    ports: new Map(),
    connections: new Map(),
    parents: new Map(),
  };
  // The loop also meets the groups that are added during it.
  for (const group of all.groups.values()) {
    const add = <S extends Throughput>(to: Map<string, S>, status: S) => {
      to.set(status.id, status);
      all.parents.set(status.id, group.id);
    };
    const ports = [...group.inputPortStatusSnapshots, ...group.outputPortStatusSnapshots];
    for (const it of ports) add(all.ports, it.portStatusSnapshot);
    for (const it of group.processorStatusSnapshots) add(all.processors, it.processorStatusSnapshot);
    for (const it of group.connectionStatusSnapshots) add(all.connections, it.connectionStatusSnapshot);
    for (const it of group.processGroupStatusSnapshots) add(all.groups, it.processGroupStatusSnapshot);
  }
  // A funnel has no status, but is in the group of its connections.
  for (const { sourceId, destinationId, groupId } of all.connections.values()) {
    for (const end of [sourceId, destinationId]) if (!all.parents.has(end)) all.parents.set(end, groupId);
  }
  return all;
}

export function endsOf({ sourceName, destinationName }: ConnectionStatus): string {
  return `${sourceName} → ${destinationName}`;
}

export interface Alert extends OnNode {
  kind: string;
  severity: "warning" | "critical";
  subject: string;
  subjectName: string;
  cause?: { id: string; name: string };
  message: string;
}

export interface Repository extends OnNode {
  name: "flowfile" | "content" | "provenance";
  volume: string;
  totalBytes: number;
  freeBytes: number;
  fullInMillis?: number;
  problem?: string;
}

export interface Outlook {
  flowRevision: number;
  alerts: Alert[];
  stalls: Alert[];
  repositories: Repository[];
  /** Why each of the running nodes that are left out gave no answer. */
  unanswered?: string[];
}

export interface Reading {
  timestamp: number;
  journalBytes: number;
  journalBytesSinceCheckpoint: number;
  checkpoints: number;
  freeBytes: (number | null)[];
}

export interface Diagnostics {
  usedHeapBytes: number;
  maxHeapBytes: number;
  residentBytes?: number;
  journal: {
    sizeBytes: number;
    maxSizeBytes: number;
    checkpoints: Record<string, number>;
    checkpointFailing: boolean;
  };
  swapBytes: number;
  contentBytes: number;
  provenanceBytes: number;
}

export interface Queue {
  id: string;
  name: string;
  kind: "connection" | "deadLetters" | "orphans";
  count: number;
  bytes: number;
}
