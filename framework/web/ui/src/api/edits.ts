/** Changes to the flow. Each names the revision that the user saw. */

import { ApiError, clientId, get, messageOf, path, send } from "./client";
import type { Entity, Kind, Kinds, Part, Service } from "./flow";
import { pause } from "./transfers";

/** Enough to change a component. */
export type Target = Pick<Part, "kind" | "id" | "revision">;

const revisionOf = ({ revision }: Target) => ({ version: revision.version, clientId });

export function create<K extends Kind>(kind: K, group: string, component: object) {
  const route = kind === "parameter-contexts" ? `/${kind}` : path`/process-groups/${group}/${kind}`;
  return send<Entity<Kinds[K]>>("POST", route, { revision: { version: 0, clientId }, component });
}

export function update(target: Target, component: object) {
  return send("PUT", path`/${target.kind}/${target.id}`, { revision: revisionOf(target), component });
}

export function remove({ kind, id, revision }: Target) {
  return send("DELETE", path`/${kind}/${id}?version=${revision.version}&clientId=${clientId}`);
}

export function setState(target: Target, state: string) {
  if (target.kind === "process-groups")
    return send("PUT", path`/flow/process-groups/${target.id}`, { state });
  return send("PUT", path`/${target.kind}/${target.id}/run-status`, { revision: revisionOf(target), state });
}

/** What runs and needs a service, through other services too. Each comes before what it needs. */
async function dependantsOf(id: string, found = new Map<string, Target>(), seen = new Set([id])) {
  const { component } = await get<Entity<Service>>(path`/controller-services/${id}`);
  for (const { id, revision, component: user } of component.referencingComponents) {
    if (seen.has(id) || !["RUNNING", "ENABLED", "ENABLING"].includes(user.state)) continue;
    seen.add(id);
    const kind = user.referenceType === "Processor" ? "processors" : "controller-services";
    if (kind === "controller-services") await dependantsOf(id, found, seen);
    found.set(id, { kind, id, revision });
  }
  return [...found.values()];
}

const isService = ({ kind }: Target) => kind === "controller-services";

/** The API takes no change to what runs. If the change is refused, all runs on as it was. */
export async function updateRunning(target: Target, component: object) {
  const [halted, failures] = [[] as Target[], [] as string[]];
  try {
    for (const it of [...(isService(target) ? await dependantsOf(target.id) : []), target]) {
      await setState(it, isService(it) ? "DISABLED" : "STOPPED");
      halted.unshift(it);
    }
    await updateOnceStopped(target, component);
  } finally {
    for (const it of halted) {
      await setState(it, isService(it) ? "ENABLED" : "RUNNING").catch((refusal: unknown) =>
        failures.push(messageOf(refusal)),
      );
    }
  }
  if (failures.length > 0)
    throw new Error(`The change is made, but not all could start again.\n${failures.join("\n")}`);
}

async function updateOnceStopped(target: Target, component: object) {
  for (let attempts = 50; ; attempts--) {
    try {
      return await update(target, component);
    } catch (error) {
      const isStopping = error instanceof ApiError && error.message.includes("still has active threads");
      if (!isStopping || attempts === 0) throw error;
      await pause(200);
    }
  }
}
