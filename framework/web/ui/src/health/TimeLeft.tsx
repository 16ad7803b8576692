import { useCluster } from "../api/cluster";
import { useConcerns } from "../api/queries";
import { endsOf, type Repository, type Statuses } from "../api/status";
import { linkToComponent } from "../kit/route";
import { courseInWords } from "../queues/QueueFacts";
import { NAMES, Room } from "./Volumes";

const MOST_SHOWN = 3;
const HORIZON_MILLIS = 86_400_000;

/** The queues and the volumes that will be full first. */
export function TimeLeft({ statuses }: { statuses: Statuses | undefined }) {
  const [concerns, cluster] = [useConcerns().data, useCluster()];
  // A cluster's figures are sums, but each node fills by itself.
  const filling = [...((!cluster && statuses?.connections.values()) || [])]
    .map((status) => ({ status, left: status.course?.fullIn ?? Infinity }))
    .filter((it) => it.left < HORIZON_MILLIS)
    .sort((a, b) => a.left - b.left);
  const volumes = new Map<string, Repository[]>();
  for (const it of concerns?.repositories ?? []) {
    const key = [it.clusterNodeId, it.volume].join();
    volumes.set(key, [...(volumes.get(key) ?? []), it]);
  }
  const left = ([first]: Repository[]) => (first?.problem ? 0 : (first?.fullInMillis ?? Number.MAX_VALUE));
  const free = ([first]: Repository[]) => first?.freeBytes ?? 0;
  const tightest = [...volumes].sort(([, a], [, b]) => left(a) - left(b) || free(a) - free(b));
  return (
    <>
      {filling.slice(0, MOST_SHOWN).map(({ status }) => (
        <p key={status.id} className="room">
          <a href={linkToComponent(status.id)}>{endsOf(status)}</a>
          <span className="badge warning">{courseInWords(status)}</span>
        </p>
      ))}
      {tightest.slice(0, MOST_SHOWN).map(
        ([key, [first, ...others]]) =>
          first && (
            <div key={key}>
              <Room repository={first} alerts={concerns?.alerts} />
              <p className="hint">
                {[first, ...others].map((it) => NAMES[it.name]).join(", ")}
                {first.clusterNodeAddress && ` on ${first.clusterNodeAddress}`}
              </p>
            </div>
          ),
      )}
    </>
  );
}
