import { Search } from "lucide-react";
import { Button } from "../kit/Button";
import { SelectField, TextField, useDraft, type Choice } from "../kit/fields";
import { EVENT_LOOKS } from "./events";

const MOST_RESULTS = 200;
/** Those with a capital are NiFi's search fields. */
const NAMES = [
  "EventType",
  "ProcessorID",
  "Filename",
  "FlowFileUUID",
  "attribute",
  "value",
  "since",
  "until",
] as const;
const TYPES: Choice[] = [["", "Any"], ...Object.keys(EVENT_LOOKS).map((it): Choice => [it, it])];

type Terms = Record<(typeof NAMES)[number], string>;

export function termsOf(parameters: URLSearchParams): Terms {
  return Object.fromEntries(NAMES.map((name) => [name, parameters.get(name) ?? ""])) as Terms;
}

export function requestOf({ attribute, value, since, until, ...fields }: Terms) {
  const terms = Object.entries({ ...fields, [attribute]: value || "*" }).filter(
    ([name, value]) => name && value,
  );
  const utc = (local: string) => (local ? new Date(local).toISOString() : undefined);
  return {
    searchTerms: Object.fromEntries(terms.map(([name, value]) => [name, { value }])),
    startDate: utc(since),
    endDate: utc(until),
    maxResults: MOST_RESULTS,
    summarize: true,
  };
}

interface Props {
  initial: Terms;
  isBusy: boolean;
  onSubmit: (terms: Record<string, string>) => void;
}

export function SearchForm({ initial, isBusy, onSubmit }: Props) {
  const { values, bind } = useDraft(initial);
  const given = Object.entries(values).map(([name, value]) => [name, value.trim()] as const);
  return (
    <form
      className="card search-form"
      role="search"
      aria-busy={isBusy}
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit(Object.fromEntries(given.filter(([, value]) => value)));
      }}
    >
      <TextField label="Filename" {...bind("Filename")} />
      <TextField label="FlowFile UUID" {...bind("FlowFileUUID")} />
      <TextField label="Component" placeholder="Name or identifier" {...bind("ProcessorID")} />
      <SelectField label="Event type" choices={TYPES} {...bind("EventType")} />
      <TextField label="Attribute" required={values.value !== ""} {...bind("attribute")} />
      <TextField label="Its value" {...bind("value")} />
      <TextField label="Since" type="datetime-local" {...bind("since")} />
      <TextField label="Until" type="datetime-local" {...bind("until")} />
      <Button type="submit" icon={Search} label="Search" look="primary" />
    </form>
  );
}
