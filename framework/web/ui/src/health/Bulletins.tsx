import type { BulletinEntity } from "../api/flow";
import { sentence, time } from "../kit/format";
import { linkToComponent } from "../kit/route";

const TONES: Record<string, string | undefined> = { ERROR: "critical", WARNING: "warning" };

export function Bulletins({ bulletins }: { bulletins: BulletinEntity[] }) {
  if (bulletins.length === 0) return <p className="muted">There were none in the last five minutes.</p>;
  return (
    <ul className="bulletins" aria-label="Bulletins">
      {bulletins.map(
        ({
          id,
          sourceId,
          timestampIso,
          clusterNodeAddress: node,
          bulletin: { level, sourceName, message },
        }) => (
          <li key={[node, id].join()}>
            <p className="row wrap">
              <span className={`badge ${TONES[level] ?? ""}`}>{sentence(level.toLowerCase())}</span>
              <span className="muted">{time(timestampIso)}</span>
              {node && <span className="badge">{node}</span>}
              {sourceId && (
                <a className="clip" href={linkToComponent(sourceId)}>
                  {sourceName}
                </a>
              )}
            </p>
            <p className="text">{message}</p>
          </li>
        ),
      )}
    </ul>
  );
}
