import { useQuery } from "@tanstack/react-query";
import { useId } from "react";
import { get, path } from "../api/client";
import { update, type Target } from "../api/edits";
import type { Part } from "../api/flow";
import { Dialog, openDialog } from "../kit/dialogs";
import { Reload } from "../kit/FormDialog";
import { Loaded } from "../kit/parts";
import { EditConnection } from "./ConnectionDialog";
import { GroupDialog } from "./GroupDialog";
import { ParameterContextDialog } from "./ParameterDialogs";
import { ProcessorDialog } from "./ProcessorDialog";
import { ServiceDialog } from "./ServiceDialog";
import { LabelDialog, NameDialog } from "./smallDialogs";

/** Opens the dialog that edits a component. */
export function configure({ kind, id }: Pick<Target, "kind" | "id">) {
  if (kind !== "funnels") openDialog(<Editor kind={kind} id={id} />);
}

/** Reads the component once, so that a change names the very revision that the form was filled from. */
function Editor({ kind, id }: Pick<Target, "kind" | "id">) {
  const query = useQuery({
    queryKey: ["editor", useId()],
    queryFn: async () => ({ ...(await get<Part>(path`/${kind}/${id}`)), kind }) as Part,
    staleTime: Infinity,
    gcTime: 0,
  });
  if (query.data) {
    return (
      <Reload key={query.dataUpdatedAt} value={() => void query.refetch()}>
        <Form part={query.data} />
      </Reload>
    );
  }
  return (
    query.error && (
      <Dialog title="Configure">
        <Loaded query={query}>{() => null}</Loaded>
      </Dialog>
    )
  );
}

function Form({ part }: { part: Part }) {
  const save = (fields: object) => update(part, fields);
  switch (part.kind) {
    case "processors":
      return <ProcessorDialog part={part} />;
    case "connections":
      return <EditConnection part={part} />;
    case "process-groups":
      return <GroupDialog part={part} />;
    case "controller-services":
      return <ServiceDialog part={part} />;
    case "parameter-contexts":
      return <ParameterContextDialog part={part} />;
    case "input-ports":
    case "output-ports":
      return <NameDialog title="Edit Port" initial={part.component} onSubmit={save} />;
    case "labels":
      return <LabelDialog initial={part.component} onSubmit={save} />;
    case "funnels":
      return null;
  }
}
