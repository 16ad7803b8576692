import { Braces, Pencil, Plus, Settings, Trash2 } from "lucide-react";
import { remove, update } from "../api/edits";
import type { Parameter, Part } from "../api/flow";
import { useParameterContexts, useUser } from "../api/queries";
import { configure } from "../editors/configure";
import { ParameterContextDialog, ParameterDialog } from "../editors/ParameterDialogs";
import { Button } from "../kit/Button";
import { openDialog } from "../kit/dialogs";
import { confirm } from "../kit/FormDialog";
import { Card, Empty, Loaded, Page, Table } from "../kit/parts";
import { ComponentLinks } from "./ComponentLinks";

type Context = Part<"parameter-contexts">;

export function ParametersPage() {
  const tools = useUser().isOperator && (
    <Button
      icon={Plus}
      label="Add context"
      look="primary"
      onClick={() => openDialog(<ParameterContextDialog />)}
    />
  );
  return (
    <Page
      title="Parameters"
      about="A property refers to a parameter of its group's context as #{name}."
      tools={tools}
    >
      <Loaded query={useParameterContexts()}>
        {(all) =>
          all.length === 0 ? (
            <div className="card">
              <Empty icon={Braces} title="There are no parameter contexts">
                <p>Add one, and then choose it in a group's configuration.</p>
              </Empty>
            </div>
          ) : (
            all.map((it) => <ContextCard key={it.id} context={it} />)
          )
        }
      </Loaded>
    </Page>
  );
}

function ContextCard({ context }: { context: Context }) {
  const { name, description, parameters, boundProcessGroups, inheritedParameterContexts } = context.component;
  const inherited = inheritedParameterContexts.map((it) => it.component.name).join(", ");
  const text = `Delete the context “${name}” and its parameters? Its groups are left without one.`;
  const tools = useUser().isOperator && (
    <>
      <Button
        icon={Plus}
        label="Add parameter"
        onClick={() => openDialog(<ParameterDialog context={context} />)}
      />
      <Button icon={Settings} label={`Configure ${name}`} look="icon" onClick={() => configure(context)} />
      <Button
        icon={Trash2}
        label={`Delete ${name}`}
        look="icon"
        onClick={() => confirm("Delete", "Delete", text, () => remove(context))}
      />
    </>
  );
  return (
    <Card title={name} tools={tools}>
      <p className="muted">
        {description} Used by: <ComponentLinks components={boundProcessGroups} />.
        {inherited && ` Inherits from ${inherited}.`}
      </p>
      {parameters.length > 0 && (
        <Table headings={["Name", "Value", "Used by", "(Actions)"]}>
          {parameters.map(({ parameter }) => (
            <Row key={parameter.name} context={context} parameter={parameter} />
          ))}
        </Table>
      )}
    </Card>
  );
}

function Row({ context, parameter }: { context: Context; parameter: Parameter }) {
  const { name, description, value, fromEnvironment, fromFile, referencingComponents } = parameter;
  const origin = fromEnvironment
    ? `From the variable ${fromEnvironment}`
    : fromFile
      ? `From the file ${fromFile}`
      : "No value";
  const edit = () => openDialog(<ParameterDialog context={context} parameter={parameter} />);
  const askToDelete = () =>
    confirm("Delete", "Delete", `Delete the parameter “${name}”?`, () =>
      update(context, { parameters: [{ parameter: { name } }] }),
    );
  return (
    <tr>
      <td className="text">
        <strong>{name}</strong>
        <p className="hint">{description}</p>
      </td>
      <td className="text">
        {value === undefined ? <span className="muted">{origin}</span> : <code>{value}</code>}
      </td>
      <td className="text">
        <ComponentLinks components={referencingComponents} />
      </td>
      <td className="tools">
        {useUser().isOperator && (
          <>
            <Button icon={Pencil} label={`Edit ${name}`} look="icon" onClick={edit} />
            <Button icon={Trash2} label={`Delete ${name}`} look="icon" onClick={askToDelete} />
          </>
        )}
      </td>
    </tr>
  );
}
