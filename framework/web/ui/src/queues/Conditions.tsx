import { Search, X } from "lucide-react";
import { useState } from "react";
import { Button } from "../kit/Button";
import type { Bound } from "../kit/fields";

/** The values that attributes must have. Each search adds one. */
export function Conditions({ value: all, onChange }: Bound<Record<string, string>>) {
  const [name, setName] = useState("filename");
  const [value, setValue] = useState("");
  const without = (name: string) => Object.fromEntries(Object.entries(all).filter(([it]) => it !== name));
  return (
    <form
      className="row wrap conditions"
      role="search"
      onSubmit={(event) => {
        event.preventDefault();
        onChange({ ...all, [name.trim()]: value });
        setValue("");
      }}
    >
      <input
        aria-label="Attribute"
        placeholder="Attribute"
        required
        value={name}
        onChange={(event) => setName(event.target.value)}
      />
      is
      <input
        aria-label="Value"
        placeholder="Exact value"
        value={value}
        onChange={(event) => setValue(event.target.value)}
      />
      <Button type="submit" icon={Search} label="Search the whole queue" />
      {Object.entries(all).map(([name, value]) => (
        <Button
          key={name}
          icon={X}
          label={`${name} = ${value}`}
          title="Remove this condition"
          look="quiet"
          onClick={() => onChange(without(name))}
        />
      ))}
    </form>
  );
}
