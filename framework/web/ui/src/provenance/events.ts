import type { OnNode } from "../api/cluster";

export interface EventSummary extends OnNode {
  eventId: number;
  eventTimestamp: string;
  eventType: string;
  flowFileUuid: string;
  fileSizeBytes: number;
  lineageDuration: number;
  componentId: string;
  componentType: string;
  componentName: string;
  parentUuids: string[];
  transitUri?: string;
  relationship?: string;
  details?: string;
}

export interface AttributeChange {
  name: string;
  value?: string;
  previousValue?: string;
}

export interface WholeEvent extends EventSummary {
  attributes: AttributeChange[];
  contentEqual: boolean;
  inputContentAvailable: boolean;
  inputContentClaimFileSizeBytes?: number;
  outputContentAvailable: boolean;
  replayAvailable: boolean;
  replayExplanation?: string;
}

/** Each type of event, and the class that colours it: a FlowFile begins, branches, leaves or ends. */
export const EVENT_LOOKS: Record<string, string | undefined> = {
  ADDINFO: "",
  ATTRIBUTES_MODIFIED: "",
  CLONE: "swap",
  CONTENT_MODIFIED: "",
  CREATE: "good",
  DOWNLOAD: "info",
  DROP: "warning",
  EXPIRE: "critical",
  FETCH: "good",
  FORK: "swap",
  JOIN: "swap",
  RECEIVE: "good",
  REMOTE_INVOCATION: "info",
  REPLAY: "swap",
  ROUTE: "",
  SEND: "info",
  UNKNOWN: "",
  UPLOAD: "info",
};
