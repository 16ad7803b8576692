import type { DocumentedType } from "../api/flow";
import { useDesign } from "../api/queries";
import { Dialog, useClose } from "../kit/dialogs";
import { shortType } from "../kit/format";
import { attempt } from "../kit/notices";
import { Loaded } from "../kit/parts";
import { Picker } from "../kit/Picker";

interface Props {
  of: "processor" | "controller-service";
  onPick: (type: string) => Promise<unknown>;
}

/** The palette of the types that the node has. */
export function TypeDialog({ of, onPick }: Props) {
  const close = useClose();
  const types = useDesign(`/flow/${of}-types`, (reply: Record<string, DocumentedType[]>) =>
    Object.values(reply)
      .flat()
      .map(({ type, description }) => ({ id: type, name: shortType(type), detail: description })),
  );
  function pick(type: string) {
    close();
    void attempt(() => onPick(type));
  }
  return (
    <Dialog title={of === "processor" ? "Add Processor" : "Add Controller Service"}>
      <Loaded query={types}>{(items) => <Picker label="Search types" items={items} onPick={pick} />}</Loaded>
    </Dialog>
  );
}
