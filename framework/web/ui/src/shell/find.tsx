/** Getting to a component, in whichever group it is. */

import { SearchX } from "lucide-react";
import { useEffect } from "react";
import { useStatuses } from "../api/queries";
import { endsOf, type Statuses } from "../api/status";
import { Dialog, useClose } from "../kit/dialogs";
import { Empty, Loaded } from "../kit/parts";
import { Picker, type Pickable } from "../kit/Picker";
import { go, goInstead, link, linkToComponent } from "../kit/route";

function everything({ groups, processors, ports, connections, parents }: Statuses): Pickable[] {
  const item = (id: string, name: string, kind: string) => {
    const group = groups.get(parents.get(id) ?? "");
    return { id, name, detail: group ? `${kind} in ${group.name}` : kind };
  };
  return [
    ...[...groups.values()].map((it) => item(it.id, it.name, "Group")),
    ...[...processors.values()].map((it) => item(it.id, it.name, it.type)),
    ...[...ports.values()].map((it) => item(it.id, it.name, "Port")),
    ...[...connections.values()].map((it) => item(it.id, endsOf(it), "Connection")),
  ];
}

export function FindDialog() {
  const close = useClose();
  function show(id: string) {
    close();
    go(linkToComponent(id));
  }
  return (
    <Dialog title="Find a Component">
      <Loaded query={useStatuses("root")}>
        {(all) => <Picker label="Name, type or identifier" items={everything(all)} onPick={show} />}
      </Loaded>
    </Dialog>
  );
}

/** Passes on to the canvas that a component is on. */
export function Locate({ id }: { id: string }) {
  const query = useStatuses("root");
  const group = query.data?.groups.has(id) ? id : query.data?.parents.get(id);
  useEffect(() => {
    if (group) goInstead(link("flow", group === id ? { group } : { group, select: id }));
  }, [group, id]);
  return (
    <Loaded query={query}>
      {() =>
        !group &&
        query.isFetchedAfterMount && (
          <Empty icon={SearchX} title="That is not on the canvas">
            <p>
              It has been deleted, or it is a <a href={link("services")}>controller service</a>.
            </p>
          </Empty>
        )
      }
    </Loaded>
  );
}
