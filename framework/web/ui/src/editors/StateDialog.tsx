import { Database } from "lucide-react";
import { path, send } from "../api/client";
import type { Part } from "../api/flow";
import { useLive } from "../api/queries";
import { Button } from "../kit/Button";
import { Dialog } from "../kit/dialogs";
import { count } from "../kit/format";
import { confirm } from "../kit/FormDialog";
import { Empty, Loaded, Table } from "../kit/parts";

interface StateEntity {
  componentState: { localState: { totalEntryCount: number; state: { key: string; value: string }[] } };
}

export function StateDialog({ part }: { part: Part<"processors" | "controller-services"> }) {
  const {
    kind,
    id,
    component: { name, state },
  } = part;
  const isAtRest = state === "STOPPED" || state === "DISABLED";
  const route = path`/${kind}/${id}/state`;
  const query = useLive(route, (reply: StateEntity) => reply.componentState.localState);
  const text = `“${name}” forgets what it has done, and so may take in the same data again.`;
  const clear = () => confirm("Clear State", "Clear", text, () => send("POST", `${route}/clear-requests`));
  return (
    <Dialog title="Component State" subtitle={name}>
      <div className="dialog-body">
        <Loaded query={query}>
          {({ state }) =>
            state.length === 0 ? (
              <Empty icon={Database} title="It has stored no state" />
            ) : (
              <Table headings={["Key", "Value"]}>
                {state.map(({ key, value }) => (
                  <tr key={key}>
                    <td className="text">{key}</td>
                    <td className="text">{value}</td>
                  </tr>
                ))}
              </Table>
            )
          }
        </Loaded>
      </div>
      {!!query.data?.totalEntryCount && (
        <footer>
          <span className="muted">
            {count(query.data.state.length)} of {count(query.data.totalEntryCount)} keys
            {!isAtRest && `. ${kind === "processors" ? "Stop" : "Disable"} it to clear them.`}
          </span>
          <Button label="Clear state" disabled={!isAtRest} onClick={clear} />
        </footer>
      )}
    </Dialog>
  );
}
