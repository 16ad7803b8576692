import { Component, type ReactNode } from "react";
import { messageOf } from "../api/client";
import { Callout } from "../kit/parts";

/** Keeps a fault in one view from blanking the whole page. React offers this only to classes. */
export class Fence extends Component<{ children: ReactNode }, { problem?: string }> {
  override state: { problem?: string } = {};

  static getDerivedStateFromError(error: unknown) {
    return { problem: messageOf(error) };
  }

  override render() {
    const { problem } = this.state;
    if (problem === undefined) return this.props.children;
    return (
      <Callout tone="critical">This view cannot be drawn, which does not affect the flow. {problem}</Callout>
    );
  }
}
