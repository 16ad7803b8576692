import { useMutation } from "@tanstack/react-query";
import { logIn, messageOf, session } from "../api/client";
import { Button } from "../kit/Button";
import { TextField, useDraft } from "../kit/fields";
import { Callout } from "../kit/parts";
import { useStore } from "../kit/store";

export function Login() {
  const { hasExpired } = useStore(session);
  const { values, bind } = useDraft({ username: "", password: "" });
  const { mutate, error, isPending } = useMutation({
    mutationFn: () => logIn(values.username.trim(), values.password),
  });
  return (
    <main className="login">
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          mutate();
        }}
      >
        <h1 className="brand">
          <img src="icon.svg" alt="" /> Stoplog
        </h1>
        {hasExpired && !error && (
          <Callout tone="info">Your login has expired, or the node has restarted.</Callout>
        )}
        <TextField label="Username" autoComplete="username" required {...bind("username")} />
        <TextField
          label="Password"
          type="password"
          autoComplete="current-password"
          required
          {...bind("password")}
        />
        {error && <Callout tone="critical">{messageOf(error)}</Callout>}
        <Button type="submit" label="Log in" look="primary" disabled={isPending} />
        <p className="hint">
          Unless the environment gave it a login, the node made one up at its first start and showed it in its
          log.
        </p>
      </form>
    </main>
  );
}
