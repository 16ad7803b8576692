import { useReactFlow, useReactFlowStoreApi } from "@xyflow/react";
import {
  ChevronRight,
  Download,
  FolderPlus,
  Funnel,
  LogIn,
  LogOut,
  Network,
  Plus,
  StickyNote,
  Upload,
} from "lucide-react";
import { create } from "../api/edits";
import type { Drawing, Drawn } from "../api/flow";
import { refresh, useUser } from "../api/queries";
import { download } from "../api/transfers";
import { ImportDialog } from "../editors/ImportDialog";
import { LabelDialog, NameDialog } from "../editors/smallDialogs";
import { TypeDialog } from "../editors/TypeDialog";
import { Button } from "../kit/Button";
import { openDialog } from "../kit/dialogs";
import { FormDialog } from "../kit/FormDialog";
import { attempt } from "../kit/notices";
import { link } from "../kit/route";
import { freePlace, sceneOf, SIZES, type Placements } from "./geometry";
import { placeAll } from "./layout";
import type { Stage } from "./useScene";
import { firstView } from "./viewport";

interface Props {
  drawing: Drawing;
  stage: Stage;
  onAdded: (id: string) => void;
}

export function Toolbar({ drawing, stage, onAdded }: Props) {
  const [flow, { viewportStore }, { isOperator }] = [useReactFlow(), useReactFlowStoreApi(), useUser()];

  /** In the upper middle of the view, or below what is there. */
  function place(kind: Drawn["kind"]) {
    const [{ width, height }, { x, y, zoom }] = [viewportStore.getState(), flow.getViewport()];
    stage.save(new Map());
    return freePlace(stage.scene, { x: (width / 2 - x) / zoom, y: (height / 5 - y) / zoom }, SIZES[kind]);
  }

  async function add(kind: Drawn["kind"], component: object) {
    const { id } = await create(kind, drawing.id, {
      ...component,
      position: { ...place(kind), unplaced: false },
    });
    await refresh();
    onAdded(id);
  }

  function moveAll(placements: Placements) {
    stage.save(placements);
    void flow.setViewport(
      firstView([...sceneOf(drawing, placements).boxes.values()], viewportStore.getState()),
    );
  }

  const addProcessor = () =>
    openDialog(<TypeDialog of="processor" onPick={(type) => add("processors", { type })} />);
  const addNamed = (kind: Drawn["kind"], title: string) => () =>
    openDialog(<NameDialog title={title} action="Add" onSubmit={(fields) => add(kind, fields)} />);
  const addLabel = () => openDialog(<LabelDialog onSubmit={(fields) => add("labels", fields)} />);
  const importFile = () =>
    openDialog(<ImportDialog group={drawing.id} place={() => place("process-groups")} />);
  const arrange = () =>
    openDialog(
      <FormDialog
        title="Arrange"
        action="Arrange"
        onSubmit={() => Promise.resolve(placeAll(drawing)).then(moveAll)}
      >
        <p>Lay out everything in this group from top to bottom? The present positions are not kept.</p>
      </FormDialog>,
    );

  return (
    <div className="toolbar">
      <nav aria-label="Groups">
        {drawing.trail.map(({ id, name }, at) => (
          <span key={id}>
            {at > 0 && <ChevronRight />}
            <a className="clip" href={link("flow", { group: id })} aria-current={id === drawing.id && "page"}>
              {name || "Flow"}
            </a>
          </span>
        ))}
      </nav>
      {isOperator && (
        <>
          <Button
            icon={Plus}
            label="Processor"
            aria-label="Add processor"
            look="primary"
            onClick={addProcessor}
          />
          <Button
            icon={FolderPlus}
            label="Add group"
            look="icon"
            onClick={addNamed("process-groups", "Add Group")}
          />
          <Button
            icon={LogIn}
            label="Add input port"
            look="icon"
            onClick={addNamed("input-ports", "Add Input Port")}
          />
          <Button
            icon={LogOut}
            label="Add output port"
            look="icon"
            onClick={addNamed("output-ports", "Add Output Port")}
          />
          <Button
            icon={Funnel}
            label="Add funnel"
            look="icon"
            onClick={() => void attempt(() => add("funnels", {}))}
          />
          <Button icon={StickyNote} label="Add label" look="icon" onClick={addLabel} />
          <hr />
          <Button icon={Network} label="Arrange" look="quiet" onClick={arrange} />
          <Button icon={Upload} label="Import" look="quiet" onClick={importFile} />
        </>
      )}
      <Button
        icon={Download}
        label="Export YAML"
        look="quiet"
        onClick={() => void attempt(() => download("/flow/definition"))}
      />
    </div>
  );
}
