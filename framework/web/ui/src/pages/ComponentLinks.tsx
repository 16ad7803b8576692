import { linkToComponent } from "../kit/route";

export function ComponentLinks({
  components,
}: {
  components: { id: string; component: { name: string } }[];
}) {
  if (components.length === 0) return <span className="muted">Nothing</span>;
  return components.map(({ id, component }, at) => (
    <span key={id}>
      {at > 0 && ", "}
      <a href={linkToComponent(id)}>{component.name}</a>
    </span>
  ));
}
