/** Short messages about what the user has just done. */

import { X } from "lucide-react";
import { messageOf } from "../api/client";
import { refresh } from "../api/queries";
import { Button } from "./Button";
import { createStore, useStore } from "./store";

interface Notice {
  text: string;
  isError: boolean;
}

const notices = createStore<Notice[]>([]);

function dismiss(notice: Notice) {
  notices.set(notices.get().filter((it) => it !== notice));
}

/** An error stays until it is dismissed. */
export function notify(text: string, isError = false) {
  const notice = { text, isError };
  notices.set([...notices.get().filter((it) => it.text !== text), notice].slice(-3));
  if (!isError) setTimeout(() => dismiss(notice), 6000);
}

/** Does something that needs no form, says if it fails, and shows the outcome. */
export async function attempt(action: () => Promise<unknown>) {
  await action().catch((error: unknown) => notify(messageOf(error), true));
  await refresh();
}

export function Notices() {
  return (
    <div className="notices" aria-live="polite">
      {useStore(notices).map((notice) => (
        <div key={notice.text} className={notice.isError ? "notice critical" : "notice"} role="status">
          <p>{notice.text}</p>
          <Button icon={X} label="Dismiss" look="icon" onClick={() => dismiss(notice)} />
        </div>
      ))}
    </div>
  );
}
