import { ArrowUp } from "lucide-react";
import { Button } from "./Button";
import { Checkbox, member, type Bound, type Choice } from "./fields";

interface Props extends Bound<string[]> {
  label: string;
  hint: string;
  choices: readonly Choice[];
}

/** Picks some of the choices, in an order. */
export function OrderedChoice({ label, hint, choices, value, onChange }: Props) {
  const names = new Map(choices);
  const raise = (item: string, at: number) => onChange(value.toSpliced(at, 1).toSpliced(at - 1, 0, item));
  return (
    <fieldset className="field">
      <legend>{label}</legend>
      <ul className="ordered">
        {[...new Set([...value, ...names.keys()])].map((item, at) => {
          const name = names.get(item) ?? item;
          return (
            <li key={item}>
              <Checkbox label={name} {...member({ value, onChange }, item)} />
              {at > 0 && at < value.length && (
                <Button
                  icon={ArrowUp}
                  label={`Move ${name} up`}
                  look="icon"
                  onClick={() => raise(item, at)}
                />
              )}
            </li>
          );
        })}
      </ul>
      <p className="hint">{hint}</p>
    </fieldset>
  );
}
