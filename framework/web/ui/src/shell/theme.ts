/** The theme follows the system's until the user picks one. */

import { createStore } from "../kit/store";

const KEY = "stoplog.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export const isDark = createStore(false);

function apply() {
  const theme = localStorage.getItem(KEY) ?? (systemIsDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  isDark.set(theme === "dark");
}

export function toggleTheme() {
  localStorage.setItem(KEY, isDark.get() ? "light" : "dark");
  apply();
}

systemIsDark.addEventListener("change", apply);
apply();
