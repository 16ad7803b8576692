/** Calls to the REST API, and the token that they carry. */

import { createStore } from "../kit/store";

/** Relative to the page, so that a proxy may add a prefix. */
const BASE = "../nifi-api";
const TOKEN_KEY = "stoplog.token";
/** A node that says nothing for so long is taken to be unreachable. */
const PATIENCE_MILLIS = 40_000;

/** Lets this page change a component again without reading its revision first. */
export const clientId = crypto.getRandomValues(new Uint32Array(4)).join("-");

export const session = createStore({ token: sessionStorage.getItem(TOKEN_KEY), hasExpired: false });

export class ApiError extends Error {
  /** 0 if there was no answer. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function isStale(error: unknown): boolean {
  return error instanceof ApiError && error.message.includes("is not the most up-to-date revision");
}

export function messageOf(error: unknown): string {
  if (isStale(error)) return "Someone else has changed this in the meantime, so your change was not made.";
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** A tag for paths, which keeps each value within its segment or parameter. */
export function path(parts: TemplateStringsArray, ...values: (string | number | boolean)[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export async function request(method: string, route: string, init: RequestInit = {}): Promise<Response> {
  const { token } = session.get();
  const headers = new Headers(init.headers);
  if (token) headers.set("Authorization", `Bearer ${token}`);
  const reply = await fetch(BASE + route, { ...init, method, headers }).catch(() => {
    throw new ApiError(0, "The node cannot be reached.");
  });
  if (reply.status === 401 && session.get().token === token) logOut(true);
  if (!reply.ok) throw new ApiError(reply.status, (await reply.text()) || `HTTP status ${reply.status}`);
  return reply;
}

export async function get<T>(route: string): Promise<T> {
  const reply = await request("GET", route, { signal: AbortSignal.timeout(PATIENCE_MILLIS) });
  return (await reply.json()) as T;
}

/** Sends a file or a form as it is, and anything else as JSON. */
export async function send<T>(method: string, route: string, body?: object): Promise<T> {
  const isRaw = body === undefined || body instanceof Blob || body instanceof FormData;
  const init = isRaw
    ? { body }
    : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return (await (await request(method, route, init)).json()) as T;
}

export async function logIn(username: string, password: string) {
  const reply = await request("POST", "/access/token", { body: new URLSearchParams({ username, password }) });
  const token = await reply.text();
  sessionStorage.setItem(TOKEN_KEY, token);
  session.set({ token, hasExpired: false });
}

export function logOut(hasExpired = false) {
  sessionStorage.removeItem(TOKEN_KEY);
  session.set({ token: null, hasExpired });
}
