/** Create Connection and Edit Connection. Only what the user changes is sent, so the rest stays inherited. */

import { create, update } from "../api/edits";
import type { Connection, Group, InheritedBudget, Limits, Part } from "../api/flow";
import { useGroup } from "../api/queries";
import { Checkbox, member, SelectField, TextField, useDraft, type Choice } from "../kit/fields";
import { FormDialog } from "../kit/FormDialog";
import { Callout } from "../kit/parts";
import { OrderFields, type ConnectionValues } from "./connectionFields";
import { LimitFields, limitsOf, textsOf } from "./LimitFields";
import { useEnds, type EndChoice } from "./useEnds";

/** `from` and `to` are components on the canvas. */
export function CreateConnection({ group, from, to }: { group: string; from: string; to?: string }) {
  const [defaults, ends] = [useGroup(group).data?.component, useEnds(group)];
  if (!defaults || !ends) return null;
  const sources = ends.sources.filter((it) => it.drawnAs === from);
  const destination = ends.destinations.find((it) => it.drawnAs === to);
  const initial: ConnectionValues = {
    name: "",
    source: sources[0]?.id ?? "",
    destination: destination?.id ?? "",
    selectedRelationships: sources[0]?.relationships?.length === 1 ? sources[0].relationships : [],
    ownLimits: textsOf({}),
    metadataHeapSwapBudget: "",
    prioritizers: [],
    loadBalanceStrategy: "DO_NOT_LOAD_BALANCE",
    loadBalancePartitionAttribute: "",
    loadBalanceCompression: "DO_NOT_COMPRESS",
  };
  const obstacle =
    sources.length === 0
      ? "This group has no output port. Add one inside it first."
      : to &&
        !destination &&
        "What you dropped it on takes no input: it is a source, or a group without an input port.";
  return (
    <ConnectionForm
      isNew
      {...{ initial, sources, obstacle, destinations: ends.destinations }}
      inherited={{
        limits: { ...defaults.inheritedLimits, ...defaults.ownLimits },
        budget: budgetWithin(defaults),
      }}
      onSubmit={(fields) => create("connections", group, fields)}
    />
  );
}

function budgetWithin(group: Group): InheritedBudget {
  const value = group.defaultMetadataHeapSwapBudget;
  return value
    ? { value, source: "GROUP", groupName: group.name }
    : group.inheritedDefaultMetadataHeapSwapBudget;
}

function valuesOf(connection: Connection): ConnectionValues {
  return {
    ...connection,
    source: connection.source.id,
    destination: connection.destination.id,
    ownLimits: textsOf(connection.ownLimits),
    metadataHeapSwapBudget: connection.metadataHeapSwapBudget ?? "",
    loadBalancePartitionAttribute: connection.loadBalancePartitionAttribute ?? "",
  };
}

export function EditConnection({ part }: { part: Part<"connections"> }) {
  const { component } = part;
  const ends = useEnds(component.parentGroupId);
  if (!ends) return null;
  return (
    <ConnectionForm
      initial={valuesOf(component)}
      sources={ends.sources.filter((it) => it.id === component.source.id)}
      destinations={ends.destinations}
      inherited={{ limits: component.inheritedLimits, budget: component.inheritedMetadataHeapSwapBudget }}
      onSubmit={(fields) => update(part, fields)}
    />
  );
}

interface Props {
  isNew?: boolean;
  initial: ConnectionValues;
  sources: EndChoice[];
  destinations: EndChoice[];
  inherited: { limits: Limits; budget: InheritedBudget };
  obstacle?: string | false;
  onSubmit: (fields: object) => Promise<unknown>;
}

function ConnectionForm({ isNew, initial, sources, destinations, inherited, obstacle, onSubmit }: Props) {
  const draft = useDraft(initial);
  const { values, changes, bind } = draft;
  const offered = sources.find((it) => it.id === values.source)?.relationships;
  const relationships = [...new Set([...(offered ?? []), ...initial.selectedRelationships])].filter(Boolean);
  const choices = (ends: EndChoice[]) => ends.map(({ id, name }): Choice => [id, name]);

  async function submit() {
    if (offered?.length && values.selectedRelationships.length === 0)
      throw new Error("Choose a relationship.");
    await onSubmit({
      ...changes,
      source: { id: values.source },
      destination: { id: values.destination },
      selectedRelationships: values.selectedRelationships,
      ownLimits: limitsOf(changes.ownLimits),
    });
  }

  return (
    <FormDialog
      title={isNew ? "Create Connection" : "Edit Connection"}
      action={isNew ? "Add" : "Apply"}
      note={`An empty limit is inherited.${isNew ? "" : " Limits and order take effect at once, also while the flow runs."}`}
      isWide
      onSubmit={submit}
    >
      {obstacle && <Callout tone="warning">{obstacle}</Callout>}
      <div className="columns">
        <div className="stack">
          <TextField label="Name" placeholder={values.selectedRelationships.join(", ")} {...bind("name")} />
          <div className="columns">
            <SelectField label="From" required choices={choices(sources)} {...bind("source")} />
            <SelectField label="To" required choices={choices(destinations)} {...bind("destination")} />
          </div>
          {relationships.length > 0 && (
            <fieldset className="field">
              <legend>Relationships</legend>
              <div className="row wrap">
                {relationships.map((name) => (
                  <Checkbox key={name} label={name} {...member(bind("selectedRelationships"), name)} />
                ))}
              </div>
            </fieldset>
          )}
          <OrderFields draft={draft} />
        </div>
        <LimitFields
          limits={bind("ownLimits")}
          budget={bind("metadataHeapSwapBudget")}
          inherited={inherited}
        />
      </div>
    </FormDialog>
  );
}
