import type { Alert } from "../api/status";

/** Every node raises this alert about one that is gone, and it is the same news from each. */
export const isOfAbsentNode = (alert: Alert) => alert.kind === "node_disconnected";

/** What tells one alert from another. */
export const identity = (alert: Alert) =>
  [alert.kind, alert.subject, isOfAbsentNode(alert) ? "" : alert.clusterNodeId].join();
