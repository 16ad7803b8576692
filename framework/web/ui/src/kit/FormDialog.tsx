import { useMutation } from "@tanstack/react-query";
import { createContext, use, type ReactNode } from "react";
import { isStale, messageOf } from "../api/client";
import { refresh, useUser } from "../api/queries";
import { Button } from "./Button";
import { Dialog, openDialog, useClose, type DialogProps } from "./dialogs";
import { Callout } from "./parts";

/** Reads again the component that a dialog is about. */
export const Reload = createContext<(() => void) | undefined>(undefined);

interface Props extends DialogProps {
  action?: string;
  isDangerous?: boolean;
  /** Whether it cannot be submitted just now. */
  isBarred?: boolean;
  /** Beside the buttons. */
  note?: ReactNode;
  onSubmit: () => Promise<unknown>;
}

/** A dialog that makes one change. It stays open, with what was typed, if that is refused. */
export function FormDialog(props: Props) {
  const { action = "Apply", isDangerous, isBarred, note, onSubmit, children, ...frame } = props;
  const [close, reload, { isOperator }] = [useClose(), use(Reload), useUser()];
  const { mutate, error, isPending } = useMutation({
    mutationFn: () => onSubmit().finally(refresh),
    onSuccess: close,
  });
  return (
    <Dialog {...frame}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (!isPending) mutate();
        }}
      >
        <div className="dialog-body">
          <fieldset className="stack" disabled={!isOperator}>
            {children}
          </fieldset>
        </div>
        {error && (
          <Callout tone="critical">
            <p>{messageOf(error)}</p>
            {isStale(error) && reload && <Button label="Load their version" onClick={reload} />}
          </Callout>
        )}
        <footer>
          <span className="muted">{note}</span>
          <Button label="Cancel" onClick={close} />
          {isOperator && (
            <Button
              type="submit"
              label={action}
              look={isDangerous ? "danger" : "primary"}
              disabled={isPending || isBarred}
            />
          )}
        </footer>
      </form>
    </Dialog>
  );
}

/** Asks before something that cannot be undone. */
export function confirm(title: string, action: string, text: string, onSubmit: () => Promise<unknown>) {
  openDialog(
    <FormDialog title={title} action={action} isDangerous onSubmit={onSubmit}>
      <p>{text}</p>
    </FormDialog>,
  );
}
