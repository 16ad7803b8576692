import { useMutation } from "@tanstack/react-query";
import { Download, Eye } from "lucide-react";
import { messageOf } from "../api/client";
import { download, readStart } from "../api/transfers";
import { Button } from "./Button";
import { size } from "./format";
import { Callout } from "./parts";

const MOST_TEXT_BYTES = 64 << 10;
const MOST_HEX_BYTES = 4 << 10;

function hex(bytes: Uint8Array): string {
  const digits = (number: number, length: number) => number.toString(16).padStart(length, "0");
  const lines = Array.from({ length: Math.ceil(bytes.length / 16) }, (_, line) => {
    const row = [...bytes.subarray(16 * line, 16 * line + 16)];
    const letters = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "."));
    const codes = row.map((byte) => digits(byte, 2)).join(" ");
    return `${digits(16 * line, 4)}  ${codes.padEnd(47)}  ${letters.join("")}`;
  });
  return lines.join("\n");
}

async function preview(route: string, total: number) {
  const bytes = await readStart(route, MOST_TEXT_BYTES);
  try {
    // As a stream, the cut may fall inside a character.
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream: bytes.length < total });
    return { text, length: bytes.length, isHex: false };
  } catch {
    const start = bytes.subarray(0, MOST_HEX_BYTES);
    return { text: hex(start), length: start.length, isHex: true };
  }
}

interface Props {
  title: string;
  route: string;
  bytes: number;
  isGone?: boolean;
}

/** Content is fetched only when it is asked for, as provenance records each look. */
export function Content({ title, route, bytes, isGone }: Props) {
  const view = useMutation({ mutationFn: () => preview(route, bytes) });
  const save = useMutation({ mutationFn: () => download(route) });
  const error = view.error ?? save.error;
  return (
    <section className="content" aria-label={title}>
      <header>
        <h3>{title}</h3>
        <span className="muted">{isGone ? `${size(bytes)}, no longer kept` : size(bytes)}</span>
        {!isGone && bytes > 0 && (
          <>
            <Button icon={Eye} label="View" disabled={view.isPending} onClick={() => view.mutate()} />
            <Button
              icon={Download}
              label="Download"
              disabled={save.isPending}
              onClick={() => save.mutate()}
            />
          </>
        )}
      </header>
      {error && <Callout tone="critical">{messageOf(error)}</Callout>}
      {view.data && (
        <>
          <pre className={view.data.isHex ? "hex" : ""} tabIndex={0}>
            {view.data.text}
          </pre>
          {view.data.length < bytes && <p className="hint">This is the first {size(view.data.length)}.</p>}
        </>
      )}
    </section>
  );
}
