import { Database, Plug, Plus, Settings, Trash2 } from "lucide-react";
import { useState } from "react";
import { create, remove, setState } from "../api/edits";
import type { Part } from "../api/flow";
import { useServices, useStatuses, useUser } from "../api/queries";
import { configure } from "../editors/configure";
import { StateDialog } from "../editors/StateDialog";
import { TypeDialog } from "../editors/TypeDialog";
import { Button } from "../kit/Button";
import { openDialog } from "../kit/dialogs";
import { Options, type Choice } from "../kit/fields";
import { sentence, shortType } from "../kit/format";
import { confirm } from "../kit/FormDialog";
import { attempt } from "../kit/notices";
import { Empty, Loaded, Page, Table } from "../kit/parts";
import { ComponentLinks } from "./ComponentLinks";

type Service = Part<"controller-services">;

export function ServicesPage() {
  const [chosen, setChosen] = useState<string>();
  const [statuses, { isOperator }] = [useStatuses("root").data, useUser()];
  const group = chosen ?? statuses?.top.id ?? "root";
  const services = useServices(chosen ?? "root", { withOuter: true });
  const groups = [...(statuses?.groups.values() ?? [])].map(({ id, name }): Choice => [id, name]);
  async function add(type: string) {
    const { id } = await create("controller-services", group, { type });
    configure({ kind: "controller-services", id });
  }
  const tools = (
    <>
      <select aria-label="Group" value={group} onChange={(event) => setChosen(event.target.value)}>
        <Options choices={groups} value={group} />
      </select>
      {isOperator && (
        <Button
          icon={Plus}
          label="Add service"
          look="primary"
          onClick={() => openDialog(<TypeDialog of="controller-service" onPick={add} />)}
        />
      )}
    </>
  );
  return (
    <Page
      title="Controller services"
      about="A service can be used in its own group and in the groups inside that."
      tools={tools}
    >
      <Loaded query={services}>
        {(all) => (
          <div className="card">
            {all.length === 0 ? (
              <Empty icon={Plug} title="There are no controller services">
                <p>Add one, enable it, and then choose it in a processor's properties.</p>
              </Empty>
            ) : (
              <Table headings={["Name", "Group", "State", "Used by", "(Actions)"]}>
                {all.map((it) => (
                  <Row
                    key={it.id}
                    service={it}
                    group={statuses?.groups.get(it.component.parentGroupId)?.name}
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

function Row({ service, group }: { service: Service; group?: string }) {
  const { name, type, state, validationErrors, referencingComponents } = service.component;
  const [isOff, { isOperator }] = [state === "DISABLED", useUser()];
  const toggle = () => void attempt(() => setState(service, isOff ? "ENABLED" : "DISABLED"));
  const showState = () => openDialog(<StateDialog part={service} />);
  const askToDelete = () =>
    confirm("Delete", "Delete", `Delete the service “${name}”?`, () => remove(service));
  return (
    <tr>
      <td className="text">
        <strong>{name}</strong>
        <p className="hint">{shortType(type)}</p>
      </td>
      <td className="text">{group}</td>
      <td className="text">
        <span className={`badge ${validationErrors ? "invalid" : isOff ? "" : "good"}`}>
          {validationErrors ? "Invalid" : sentence(state.toLowerCase())}
        </span>
        <p className="hint">{validationErrors?.join("\n")}</p>
      </td>
      <td className="text">
        <ComponentLinks components={referencingComponents} />
      </td>
      <td className="tools">
        {isOperator && <Button label={isOff ? "Enable" : "Disable"} onClick={toggle} />}
        <Button icon={Settings} label={`Configure ${name}`} look="icon" onClick={() => configure(service)} />
        {isOperator && (
          <Button icon={Database} label={`View the state of ${name}`} look="icon" onClick={showState} />
        )}
        {isOperator && <Button icon={Trash2} label={`Delete ${name}`} look="icon" onClick={askToDelete} />}
      </td>
    </tr>
  );
}
