/** Calls that take a while: downloads, and NiFi's asynchronous requests. */

import { get, request, send } from "./client";

export function pause(millis: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, millis));
}

/** Saves a reply under the name that the node gives it. A plain link could not carry the token. */
export async function download(route: string) {
  const reply = await request("GET", route);
  const disposition = reply.headers.get("Content-Disposition") ?? "";
  const name = /filename\*=UTF-8''(.+)$/.exec(disposition) ?? /filename="(.+)"/.exec(disposition);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await reply.blob());
  link.download = decodeURIComponent(name?.[1] ?? "content");
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** The first bytes of a reply. The rest is not fetched. */
export async function readStart(route: string, limit: number): Promise<Uint8Array> {
  const reader = (await request("GET", route)).body?.getReader();
  const bytes = new Uint8Array(limit);
  let length = 0;
  while (reader && length < limit) {
    const { done, value } = await reader.read();
    if (done) break;
    const wanted = value.subarray(0, limit - length);
    bytes.set(wanted, length);
    length += wanted.length;
  }
  await reader?.cancel();
  return bytes.subarray(0, length);
}

export interface Job {
  id: string;
  finished: boolean;
  percentCompleted: number;
  failureReason?: string;
}

interface JobOptions<T> {
  signal?: AbortSignal;
  onProgress?: (job: T) => void;
}

/** Submits a request, follows it to its end and deletes it. `key` is the field that holds it in a reply. */
export async function runJob<T extends Job>(
  route: string,
  key: "provenance" | "dropRequest" | "requeueRequest",
  body: object,
  { signal, onProgress }: JobOptions<T> = {},
): Promise<T> {
  let job = (await send<Record<typeof key, T>>("POST", route, body))[key];
  const own = `${route}/${job.id}`;
  try {
    for (let wait = 50; !job.finished; wait = Math.min(2 * wait, 500)) {
      onProgress?.(job);
      await pause(wait);
      signal?.throwIfAborted();
      job = (await get<Record<typeof key, T>>(own))[key];
    }
  } finally {
    // The node forgets it by itself if this fails.
    await send("DELETE", own).catch(() => undefined);
  }
  if (job.failureReason) throw new Error(job.failureReason);
  return job;
}
