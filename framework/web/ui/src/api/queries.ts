/** What the views read, and when it is read again. */

import { QueryClient, useQuery } from "@tanstack/react-query";
import { get, path } from "./client";
import { onNode, useCluster } from "./cluster";
import { noteCourse } from "./course";
import { drawingOf, type BulletinEntity, type Part } from "./flow";
import { indexStatuses } from "./status";
import type { ConnectionStatus, Diagnostics, GroupStatus, Outlook, Queue } from "./status";

const POLL_MILLIS = 2000;

export const queries = new QueryClient({
  defaultOptions: {
    // The node may well be on loopback, so the browser's being offline says nothing.
    queries: { retry: false, refetchOnWindowFocus: false, networkMode: "always", gcTime: 30_000 },
    mutations: { networkMode: "always" },
  },
});

/** Reads figures, again and again while the page is in view. `select` declares the type of the reply. */
export function useLive<T>(route: string, select: (reply: never) => T, millis = POLL_MILLIS) {
  return useQuery({
    queryKey: ["live", route],
    queryFn: () => get<never>(route),
    select,
    refetchInterval: millis,
  });
}

/** Reads some of the design, and again when the flow's revision moves. */
export function useDesign<T>(route: string, select: (reply: never) => T) {
  return useQuery({ queryKey: ["design", route], queryFn: () => get<never>(route), select });
}

export async function reloadDesign() {
  // Or a dialog would be filled from what it read when it was last open.
  queries.removeQueries({ queryKey: ["design"], type: "inactive" });
  await queries.invalidateQueries({ queryKey: ["design"] });
}

/** Shows the outcome of a change at once. */
export async function refresh() {
  void queries.invalidateQueries({ queryKey: ["live"] }, { cancelRefetch: false });
  await reloadDesign();
}

export function useOutlook() {
  return useLive("/flow/outlook", (reply: Outlook) => reply);
}

/** A route whose answer is one node's own: for the node that is named, or else for all of a cluster. */
function useEverywhere(route: string, node?: string) {
  return useCluster() && !node ? `${route}?nodewise=true` : onNode(route, node);
}

/** The outlook of one node, or else of all. {@link useOutlook} waits for no other node. */
export function useConcerns(node?: string) {
  return useLive(useEverywhere("/flow/outlook", node), (reply: Outlook) => reply);
}

export function useUser() {
  interface User {
    identity: string;
    controllerPermissions: { canWrite: boolean };
  }
  const { data } = useQuery({
    queryKey: ["user"],
    queryFn: () => get<User>("/flow/current-user"),
    staleTime: Infinity,
    refetchInterval: ({ state }) => (state.data ? false : POLL_MILLIS),
  });
  return { name: data?.identity, isOperator: data?.controllerPermissions.canWrite === true };
}

export function useStatuses(group: string, node?: string) {
  const route = onNode(path`/flow/process-groups/${group}/status?recursive=true`, node);
  async function queryFn() {
    const reply = await get<{ processGroupStatus: { aggregateSnapshot: GroupStatus } }>(route);
    const top = reply.processGroupStatus.aggregateSnapshot;
    if (!node) indexStatuses(top).connections.forEach(noteCourse);
    return top;
  }
  return useQuery({
    queryKey: ["live", route],
    queryFn,
    select: indexStatuses,
    refetchInterval: POLL_MILLIS,
  });
}

export function useConnectionStatus(id: string) {
  const route = path`/flow/connections/${id}/status`;
  async function queryFn() {
    const reply = await get<{ connectionStatus: { aggregateSnapshot: ConnectionStatus } }>(route);
    noteCourse(reply.connectionStatus.aggregateSnapshot);
    return reply.connectionStatus.aggregateSnapshot;
  }
  return useQuery({ queryKey: ["live", route], queryFn, refetchInterval: POLL_MILLIS });
}

export function useDiagnostics(node: string | undefined) {
  return useLive(
    onNode("/system-diagnostics", node),
    (reply: { systemDiagnostics: { aggregateSnapshot: Diagnostics } }) =>
      reply.systemDiagnostics.aggregateSnapshot,
  );
}

export function useQueues(node?: string) {
  return useLive(onNode("/flowfile-queues", node), (reply: { queues: Queue[] }) => reply.queues);
}

const selectBulletins = (reply: { bulletinBoard: { bulletins: BulletinEntity[] } }) =>
  reply.bulletinBoard.bulletins.toReversed();

/** The newest first. */
export function useBulletins() {
  return useLive(useEverywhere("/flow/bulletin-board"), selectBulletins, 2 * POLL_MILLIS);
}

export function useDrawing(group: string) {
  return useDesign(path`/flow/process-groups/${group}`, drawingOf);
}

export function useGroup(group: string) {
  return useDesign(path`/process-groups/${group}`, (reply: Part<"process-groups">) => ({
    ...reply,
    kind: "process-groups" as const,
  }));
}

export function useParameterContexts() {
  return useDesign("/flow/parameter-contexts", (reply: { parameterContexts: Part<"parameter-contexts">[] }) =>
    reply.parameterContexts.map((it) => ({ ...it, kind: "parameter-contexts" as const })),
  );
}

/** Those in a group and in the groups inside it, and perhaps in those around it. */
export function useServices(group: string, { withOuter }: { withOuter: boolean }) {
  return useDesign(
    path`/flow/process-groups/${group}/controller-services?includeDescendantGroups=true&includeAncestorGroups=${withOuter}`,
    (reply: { controllerServices: Part<"controller-services">[] }) =>
      reply.controllerServices.map((it) => ({ ...it, kind: "controller-services" as const })),
  );
}
