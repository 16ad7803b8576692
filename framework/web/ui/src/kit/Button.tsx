import type { LucideIcon } from "lucide-react";
import type { ButtonHTMLAttributes } from "react";

interface Props extends ButtonHTMLAttributes<HTMLButtonElement> {
  label: string;
  icon?: LucideIcon;
  /** With `icon`, the label is only read out and shown on hover. */
  look?: "primary" | "danger" | "quiet" | "icon";
}

export function Button({ label, icon: Icon, look, ...rest }: Props) {
  const naming = look === "icon" ? { "aria-label": label, title: label } : {};
  return (
    <button type="button" className={`button ${look ?? ""}`} {...naming} {...rest}>
      {Icon && <Icon />}
      {look !== "icon" && <span>{label}</span>}
    </button>
  );
}
