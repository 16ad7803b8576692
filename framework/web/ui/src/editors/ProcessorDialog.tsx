import { update, updateRunning } from "../api/edits";
import type { Part, Processor } from "../api/flow";
import {
  Checkbox,
  member,
  SelectField,
  TextArea,
  TextField,
  useDraft,
  type Choice,
  type Draft,
} from "../kit/fields";
import { shortType } from "../kit/format";
import { FormDialog } from "../kit/FormDialog";
import { Problems, Prose, Table } from "../kit/parts";
import { checkCount, checkPeriod, parseCount } from "../kit/units";
import { BULLETIN_LEVELS, PropertyFields } from "./PropertyFields";

const STRATEGIES: Choice[] = [
  ["TIMER_DRIVEN", "Timer driven"],
  ["CRON_DRIVEN", "CRON driven"],
];
const NODES: Choice[] = [
  ["ALL", "All nodes"],
  ["PRIMARY", "Primary node"],
];
const BACKOFFS: Choice[] = [
  ["PENALIZE_FLOWFILE", "Penalize"],
  ["YIELD_PROCESSOR", "Yield"],
];

function valuesOf({ name, config }: Processor) {
  return {
    ...config,
    name,
    concurrentlySchedulableTaskCount: String(config.concurrentlySchedulableTaskCount),
    runDurationMillis: String(config.runDurationMillis),
    retryCount: String(config.retryCount),
  };
}

type ProcessorDraft = Draft<ReturnType<typeof valuesOf>>;

export function ProcessorDialog({ part }: { part: Part<"processors"> }) {
  const { type, state, config, relationships, supportsSensitiveDynamicProperties } = part.component;
  const draft = useDraft(valuesOf(part.component));
  const { changes, bind } = draft;
  const restarts = state === "RUNNING" && Object.keys(changes).length > 0;

  function submit() {
    const { name, ...rest } = changes;
    const counts = {
      concurrentlySchedulableTaskCount: parseCount(rest.concurrentlySchedulableTaskCount),
      runDurationMillis: parseCount(rest.runDurationMillis),
      retryCount: parseCount(rest.retryCount),
    };
    return (restarts ? updateRunning : update)(part, { name, config: { ...rest, ...counts } });
  }

  return (
    <FormDialog
      title="Edit Processor"
      subtitle={shortType(type)}
      action={restarts ? "Apply and restart" : "Apply"}
      note={state === "RUNNING" && "It is started, so a change stops it and starts it again."}
      isWide
      onSubmit={submit}
    >
      <Problems of={part.component} />
      <div className="columns">
        <div className="stack">
          <TextField label="Name" required {...bind("name")} />
          <PropertyFields
            config={config}
            properties={bind("properties")}
            secrets={supportsSensitiveDynamicProperties ? bind("sensitiveDynamicPropertyNames") : undefined}
          />
        </div>
        <div className="stack">
          {relationships.length > 0 && <Relationships relationships={relationships} draft={draft} />}
          <Scheduling draft={draft} />
          <TextArea label="Comments" {...bind("comments")} />
        </div>
      </div>
    </FormDialog>
  );
}

function Relationships({
  relationships,
  draft,
}: Pick<Processor, "relationships"> & { draft: ProcessorDraft }) {
  const { values, bind } = draft;
  return (
    <>
      <Table headings={["Relationship", "Terminate", "Retry"]}>
        {relationships.map(({ name, description }) => (
          <tr key={name}>
            <td>
              {name}
              <p className="hint">
                <Prose text={description} />
              </p>
            </td>
            <td>
              <Checkbox
                isBare
                label={`Terminate ${name}`}
                {...member(bind("autoTerminatedRelationships"), name)}
              />
            </td>
            <td>
              <Checkbox isBare label={`Retry ${name}`} {...member(bind("retriedRelationships"), name)} />
            </td>
          </tr>
        ))}
      </Table>
      {values.retriedRelationships.length > 0 && (
        <div className="columns">
          <TextField label="Retry Attempts" check={checkCount} {...bind("retryCount")} />
          <SelectField label="Back Off Policy" choices={BACKOFFS} {...bind("backoffMechanism")} />
          <TextField label="Maximum Back Off" required check={checkPeriod} {...bind("maxBackoffPeriod")} />
        </div>
      )}
    </>
  );
}

function Scheduling({ draft: { bind } }: { draft: ProcessorDraft }) {
  return (
    <section className="columns" aria-label="Scheduling">
      <h3>Scheduling</h3>
      <SelectField label="Scheduling Strategy" choices={STRATEGIES} {...bind("schedulingStrategy")} />
      <TextField label="Run Schedule" required {...bind("schedulingPeriod")} />
      <TextField label="Concurrent Tasks" check={checkCount} {...bind("concurrentlySchedulableTaskCount")} />
      <TextField label="Run Duration (ms)" check={checkCount} {...bind("runDurationMillis")} />
      <TextField label="Penalty Duration" required check={checkPeriod} {...bind("penaltyDuration")} />
      <TextField label="Yield Duration" required check={checkPeriod} {...bind("yieldDuration")} />
      <SelectField label="Execution" choices={NODES} {...bind("executionNode")} />
      <SelectField label="Bulletin Level" choices={BULLETIN_LEVELS} {...bind("bulletinLevel")} />
    </section>
  );
}
