/** Where the user is. It is all in the address's fragment, so every view can be linked to. */

import { createStore, useStore } from "./store";

function read() {
  const [page = "", query] = location.hash.replace(/^#\/?/, "").split("?");
  return { page: page || "flow", parameters: new URLSearchParams(query) };
}

const route = createStore(read());
addEventListener("hashchange", () => route.set(read()));

export const useRoute = () => useStore(route);

export function link(page: string, parameters: Record<string, string | undefined> = {}): string {
  const given = Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, value]] : []));
  const query = new URLSearchParams(given).toString();
  return `#/${page}${query && "?"}${query}`;
}

/** Leads to a component on its canvas, wherever that is. */
export const linkToComponent = (id: string) => link("find", { id });

export function go(to: string) {
  location.assign(to);
}

/** Leaves no step in the browser's history. */
export function goInstead(to: string) {
  location.replace(to);
}
