import { useBulletins } from "../api/queries";
import type { Statuses } from "../api/status";
import { count, plural } from "../kit/format";
import { Callout } from "../kit/parts";
import { linkToComponent } from "../kit/route";

const MOST_SHOWN = 5;

/** The processors in a group, at any depth, that cannot run or log errors. No alert tells of those. */
export function Troubled({ statuses }: { statuses: Statuses | undefined }) {
  const errors = useBulletins().data?.filter((it) => it.bulletin.level === "ERROR");
  const logged = new Set(errors?.filter((it) => it.bulletin.category !== "Alert").map((it) => it.sourceId));
  const all = [...(statuses?.processors.values() ?? [])].filter((it) => it.runStatus !== "Disabled");
  const lists = {
    "With errors in the last five minutes": all.filter((it) => logged.has(it.id)),
    "Cannot run": all.filter((it) => it.problem && !logged.has(it.id)),
  };
  return Object.entries(lists).map(
    ([title, list]) =>
      list.length > 0 && (
        <Callout key={title} tone="warning">
          <p>
            {title}: {plural(list.length, "processor")}
          </p>
          <p className="row wrap">
            {list.slice(0, MOST_SHOWN).map(({ id, name, problem }) => (
              <a key={id} href={linkToComponent(id)} title={problem}>
                {name}
              </a>
            ))}
            {list.length > MOST_SHOWN && `and ${count(list.length - MOST_SHOWN)} more`}
          </p>
        </Callout>
      ),
  );
}
