import { Download, History } from "lucide-react";
import { useState } from "react";
import { path, send } from "../api/client";
import { useDesign, useUser } from "../api/queries";
import { download } from "../api/transfers";
import { announce, OrphansCheckbox, type Outcome } from "../editors/ImportDialog";
import { Button } from "../kit/Button";
import { Dialog, openDialog } from "../kit/dialogs";
import { dateTime, sentence } from "../kit/format";
import { FormDialog } from "../kit/FormDialog";
import { attempt } from "../kit/notices";
import { Empty, Loaded, Page, Table } from "../kit/parts";

interface Version extends Outcome {
  time: number;
  user: string | null;
  summary: string;
}

export function VersionsPage() {
  const versions = useDesign("/flow/versions", (reply: { versions: Version[] }) =>
    reply.versions.toReversed(),
  );
  return (
    <Page
      title="Versions"
      about="Each change to the flow's design makes one. Starts, stops and moves on the canvas make none."
    >
      <Loaded query={versions}>
        {(all) => (
          <div className="card">
            {all.length === 0 ? (
              <Empty icon={History} title="The flow has not been changed yet" />
            ) : (
              <Table
                headings={["Version", "Time", "By", "What", "#Added", "#Changed", "#Removed", "(Actions)"]}
              >
                {all.map((it, at) => (
                  <Row
                    key={it.version}
                    own={it}
                    before={all[at + 1]?.version}
                    present={all[0]?.version ?? 0}
                  />
                ))}
              </Table>
            )}
          </div>
        )}
      </Loaded>
    </Page>
  );
}

function Row({ own, before, present }: { own: Version; before?: number; present: number }) {
  const [{ version }, { isOperator }] = [own, useUser()];
  const showChanges = (from: number) =>
    openDialog(
      <Dialog title={`Changes in Version ${version}`} isWide>
        <div className="dialog-body">
          <Difference from={from} to={version} />
        </div>
      </Dialog>,
    );
  const save = () => void attempt(() => download(path`/flow/definition?version=${version}`));
  return (
    <tr>
      <td>
        <strong>{version}</strong> {version === present && <span className="badge good">Present</span>}
      </td>
      <td>{dateTime(own.time)}</td>
      <td>{own.user ?? <span className="muted">The node</span>}</td>
      <td className="text">{sentence(own.summary)}</td>
      <td className="number">{own.added || ""}</td>
      <td className="number">{own.changed || ""}</td>
      <td className="number">{own.removed || ""}</td>
      <td className="tools">
        {isOperator && version !== present && (
          <Button
            label="Roll back"
            onClick={() => openDialog(<RollBack version={version} present={present} />)}
          />
        )}
        <Button
          label="Changes"
          disabled={before === undefined}
          onClick={() => showChanges(before ?? version)}
        />
        <Button icon={Download} label={`Export version ${version}`} look="icon" onClick={save} />
      </td>
    </tr>
  );
}

function Difference({ from, to }: { from: number; to: number }) {
  const query = useDesign(path`/flow/versions/${from}/diff/${to}`, (reply: { text: string }) => reply.text);
  return <Loaded query={query}>{(text) => <pre tabIndex={0}>{text || "Nothing differs."}</pre>}</Loaded>;
}

function RollBack({ version, present }: { version: number; present: number }) {
  const [allowOrphans, setAllowOrphans] = useState(false);
  const route = path`/flow/versions/${version}/rollback?allowOrphans=${allowOrphans}`;
  return (
    <FormDialog
      title={`Roll Back to Version ${version}`}
      action="Roll back"
      isWide
      onSubmit={() => send<Outcome>("POST", route).then(announce)}
    >
      <p>This makes a new version, with these changes:</p>
      <Difference from={present} to={version} />
      <OrphansCheckbox value={allowOrphans} onChange={setAllowOrphans} />
    </FormDialog>
  );
}
