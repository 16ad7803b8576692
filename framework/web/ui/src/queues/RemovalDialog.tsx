import { useEffect, useState } from "react";
import { path } from "../api/client";
import { useQueues } from "../api/queries";
import type { Queue } from "../api/status";
import { runJob, type Job } from "../api/transfers";
import { SelectField, type Choice } from "../kit/fields";
import { count, plural } from "../kit/format";
import { FormDialog } from "../kit/FormDialog";
import { notify } from "../kit/notices";

interface Removal extends Job {
  droppedCount?: number;
  requeuedCount?: number;
}

interface Props {
  verb: "Drop" | "Requeue";
  queue: Omit<Queue, "bytes">;
  select: { uuids: string[] } | { attributes: Record<string, string> };
  onEnd?: () => void;
}

function describe({ select, queue }: Props): string {
  if ("uuids" in select) return `the ${plural(select.uuids.length, "FlowFile")} that you selected`;
  const conditions = Object.entries(select.attributes).map(([name, value]) => `${name} is “${value}”`);
  return conditions.length
    ? `every FlowFile whose ${conditions.join(" and ")}`
    : `all FlowFiles, about ${count(queue.count)}`;
}

const removed = (job: Removal) => plural(job.droppedCount ?? job.requeuedCount ?? 0, "FlowFile");

/** Drops or requeues. Closing the dialog cancels what is left. */
export function RemovalDialog(props: Props) {
  const { verb, queue, select, onEnd } = props;
  const [connection, setConnection] = useState("");
  const [progress, setProgress] = useState<Removal>();
  const [closing] = useState(() => new AbortController());
  useEffect(() => () => closing.abort(), [closing]);
  const isDrop = verb === "Drop";
  const connections = useQueues().data?.filter((it) => it.kind === "connection") ?? [];
  const home: Choice = ["", queue.kind === "orphans" ? "Choose a connection" : "Where they were taken from"];

  async function submit() {
    const route = path`/flowfile-queues/${queue.id}/${verb.toLowerCase()}-requests`;
    const body = { select, connectionId: connection || undefined };
    const options = { signal: closing.signal, onProgress: setProgress };
    const job = await runJob<Removal>(
      route,
      isDrop ? "dropRequest" : "requeueRequest",
      body,
      options,
    ).finally(onEnd);
    notify(`${isDrop ? "Dropped" : "Requeued"} ${removed(job)}.`);
  }

  return (
    <FormDialog
      title={`${verb} FlowFiles`}
      subtitle={queue.name}
      action={verb}
      isDangerous={isDrop}
      note={progress && `${removed(progress)} so far. Cancel stops here.`}
      onSubmit={submit}
    >
      <p>
        {verb} {describe(props)}? {isDrop && "This cannot be undone."}
      </p>
      {!isDrop && (
        <SelectField
          label="To"
          required={queue.kind === "orphans"}
          choices={[home, ...connections.map((it): Choice => [it.id, it.name])]}
          value={connection}
          onChange={setConnection}
        />
      )}
    </FormDialog>
  );
}
