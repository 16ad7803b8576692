/** Changes to the flow. Each names the revision that the user saw. */

import { ApiError, clientId, messageOf, path, send } from "./client";
import type { Entity, Kind, Kinds, Part } from "./flow";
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

/** The API takes no change to what runs. If the change is refused, it runs on as it was. */
export async function updateRunning(target: Target, component: object) {
  await setState(target, "STOPPED");
  try {
    await updateOnceStopped(target, component);
  } catch (refusal) {
    await setState(target, "RUNNING");
    throw refusal;
  }
  await setState(target, "RUNNING").catch((refusal: unknown) => {
    throw new Error(`The change is made, but it cannot start again. ${messageOf(refusal)}`);
  });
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
