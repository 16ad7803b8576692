/** Modal dialogs. The browser's own element keeps the focus inside, and returns it afterwards. */

import { X } from "lucide-react";
import { createContext, use, useEffect, useId, useRef, type ReactNode } from "react";
import { Button } from "./Button";
import { createStore, useStore } from "./store";

const stack = createStore<{ key: number; content: ReactNode }[]>([]);
const Own = createContext(0);
let lastKey = 0;

export function openDialog(content: ReactNode) {
  // One that is still reading what it is to show gives way, or an impatient second click would open two.
  const shown = stack.get().slice(0, document.querySelectorAll("dialog").length);
  stack.set([...shown, { key: ++lastKey, content }]);
}

export function closeDialogs() {
  stack.set([]);
}

addEventListener("hashchange", closeDialogs);

/** Closes the dialog that the caller is in. */
export function useClose() {
  const key = use(Own);
  return () => stack.set(stack.get().filter((it) => it.key !== key));
}

export function Dialogs() {
  return useStore(stack).map(({ key, content }) => (
    <Own key={key} value={key}>
      {content}
    </Own>
  ));
}

export interface DialogProps {
  title: string;
  subtitle?: string;
  isWide?: boolean;
  children: ReactNode;
}

export function Dialog({ title, subtitle, isWide, children }: DialogProps) {
  const element = useRef<HTMLDialogElement>(null);
  const [close, titleId] = [useClose(), useId()];
  useEffect(() => {
    const opener = document.activeElement;
    element.current?.showModal();
    element.current?.querySelector<HTMLElement>("input:enabled, select:enabled, textarea:enabled")?.focus();
    return () => {
      if (opener instanceof HTMLElement) opener.focus({ preventScroll: true });
    };
  }, []);
  return (
    <dialog ref={element} className={isWide ? "wide" : ""} aria-labelledby={titleId} onClose={close}>
      <header>
        <h2 id={titleId}>{title}</h2>
        <span className="muted clip">{subtitle}</span>
        <Button icon={X} label="Close" look="icon" onClick={close} />
      </header>
      {children}
    </dialog>
  );
}
