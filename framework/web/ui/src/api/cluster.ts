/** The cluster that the node is in, if any. */

import { useQuery } from "@tanstack/react-query";
import { get, path } from "./client";

export interface ClusterNode {
  nodeId: string;
  address: string;
  apiPort: number;
  status: "CONNECTED" | "DISCONNECTED" | "OFFLOADING" | "OFFLOADED";
  live: boolean;
  roles: string[];
  problem?: string;
  /** These are absent if it does not answer. */
  activeThreadCount?: number;
  flowFilesQueued?: number;
  bytesQueued?: number;
  waiting?: {
    connectionId: string;
    connection: string;
    node: string | null;
    count: number;
    bytes: number;
    obstacle: string | null;
  }[];
}

/** What a cluster adds to a FlowFile or an event. */
export interface OnNode {
  clusterNodeId?: string;
  clusterNodeAddress?: string;
}

interface Summary {
  clustered: boolean;
  connectedToCluster: boolean;
  connectedNodeCount: number;
  totalNodeCount: number;
  /** That of the node that serves this page. */
  nodeId?: string;
}

export const addressOf = ({ address, apiPort }: Pick<ClusterNode, "address" | "apiPort">) =>
  `${address}:${apiPort}`;

/** A route, for one node of the cluster if that is named. */
export const onNode = (route: string, node: string | undefined) =>
  node ? route + (route.includes("?") ? "&" : "?") + path`clusterNodeId=${node}` : route;

/** Undefined for a node that is alone. */
export function useCluster() {
  const { data } = useQuery({
    queryKey: ["cluster"],
    queryFn: async () => (await get<{ clusterSummary: Summary }>("/flow/cluster/summary")).clusterSummary,
    staleTime: Infinity,
    refetchInterval: ({ state }) => (state.data?.clustered === false ? false : 4000),
  });
  return data?.clustered ? data : undefined;
}
