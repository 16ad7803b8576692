/** The form that a processor's or a service's descriptors make. */

import { Plus, Trash2 } from "lucide-react";
import { useId, useState } from "react";
import { MASK, type Configurable, type Descriptor, type Properties } from "../api/flow";
import { Button } from "../kit/Button";
import { Checkbox, Options, type Bound, type Choice } from "../kit/fields";
import { shortType } from "../kit/format";
import { Prose } from "../kit/parts";

export const BULLETIN_LEVELS = ["DEBUG", "INFO", "WARN", "ERROR", "NONE"].map((it): Choice => [it, it]);

export const SECRET_IS_SET = "A value is set. Type to replace it";

interface Props {
  config: Configurable;
  properties: Bound<Properties>;
  /** The names of the added properties that are secrets, if the type allows any. */
  secrets?: Bound<string[]>;
}

export function PropertyFields({ config, properties: { value: values, onChange }, secrets }: Props) {
  const [added, setAdded] = useState<string>();
  const known = new Map(Object.entries(config.descriptors));
  const set = (name: string, value: string | null) => onChange({ ...values, [name]: value });
  const describe = (name: string): Descriptor => {
    const sensitive = secrets?.value.includes(name) ?? false;
    return (
      known.get(name) ?? {
        name,
        sensitive,
        description: "",
        required: false,
        dynamic: true,
        supportsEl: true,
      }
    );
  };
  const shown = Object.entries(values).filter(([name, value]) => value !== null || !describe(name).dynamic);
  function add(name: string, isSecret: boolean) {
    set(name, "");
    setAdded(name);
    const others = secrets?.value.filter((it) => it !== name) ?? [];
    secrets?.onChange(isSecret ? [...others, name] : others);
  }
  return (
    <section className="stack" aria-label="Properties">
      <h3>Properties</h3>
      {shown.map(([name, value]) => (
        <Property
          key={name}
          descriptor={describe(name)}
          isNew={name === added}
          value={value}
          onChange={(next) => set(name, next)}
        />
      ))}
      <NewProperty taken={shown.map(([name]) => name)} mayBeSecret={secrets !== undefined} onAdd={add} />
    </section>
  );
}

interface PropertyProps extends Bound<string | null> {
  descriptor: Descriptor;
  isNew: boolean;
}

/** Null is unset: a declared property then has its default, and an added one is removed. */
function Property({ descriptor, isNew, value, onChange }: PropertyProps) {
  const {
    name,
    description,
    defaultValue,
    allowableValues,
    dynamic,
    identifiesControllerService: service,
  } = descriptor;
  const id = useId();
  // The mask is not put in the field, where what is typed would be added to it.
  const isHidden = descriptor.sensitive && value === MASK;
  const [blank] = useState(isHidden ? MASK : dynamic ? "" : null);
  const control = {
    id,
    autoFocus: isNew,
    value: isHidden ? "" : (value ?? ""),
    "aria-describedby": `${id}-about`,
    onChange: ({ target }: { target: { value: string } }) => onChange(target.value || blank),
  };
  const choices = allowableValues?.map(({ allowableValue: it }): Choice => [it.value, it.displayName]);
  return (
    <div className="field">
      <div className="row">
        <label htmlFor={id}>{name}</label>
        {descriptor.required && (
          <span className={`badge ${value === null && !defaultValue ? "warning" : ""}`}>required</span>
        )}
        {descriptor.supportsEl && (
          <span className="badge" title="It may hold expressions, such as ${filename}">
            {"${…}"}
          </span>
        )}
      </div>
      <div className="row">
        {choices ? (
          <select {...control}>
            <Options
              choices={defaultValue ? choices : [["", "No value"], ...choices]}
              value={control.value}
            />
          </select>
        ) : descriptor.sensitive ? (
          <input
            {...control}
            type={value?.startsWith("#{") ? "text" : "password"}
            autoComplete="new-password"
            placeholder={isHidden ? SECRET_IS_SET : ""}
          />
        ) : (
          <textarea
            {...control}
            rows={1}
            spellCheck={false}
            placeholder={value === null ? defaultValue : ""}
          />
        )}
        {(dynamic || isHidden) && (
          <Button icon={Trash2} label={`Remove ${name}`} look="icon" onClick={() => onChange(null)} />
        )}
      </div>
      {!choices && !dynamic && (value === "" || (value === null && defaultValue)) && (
        <Checkbox
          label="Set empty string"
          value={value === ""}
          onChange={(isEmpty) => onChange(isEmpty ? "" : null)}
        />
      )}
      <p id={`${id}-about`} className="hint">
        <Prose text={description} />
        {service && choices?.length === 0 && ` Add a ${shortType(service)} under Services first.`}
      </p>
    </div>
  );
}

interface NewProps {
  taken: string[];
  mayBeSecret: boolean;
  onAdd: (name: string, isSecret: boolean) => void;
}

function NewProperty({ taken, mayBeSecret, onAdd }: NewProps) {
  const [text, setText] = useState("");
  const [isSecret, setSecret] = useState(false);
  const name = text.trim();
  const isNew = name !== "" && !taken.includes(name);
  function add() {
    if (!isNew) return;
    onAdd(name, isSecret);
    setText("");
  }
  return (
    <div className="row">
      <input
        aria-label="Name of a new property"
        placeholder="Name of a new property"
        value={text}
        onChange={(event) => setText(event.target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter") return;
          event.preventDefault();
          add();
        }}
      />
      {mayBeSecret && <Checkbox label="Sensitive" value={isSecret} onChange={setSecret} />}
      <Button icon={Plus} label="Add property" disabled={!isNew} onClick={add} />
    </div>
  );
}
