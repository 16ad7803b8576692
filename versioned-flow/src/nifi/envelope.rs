//! Finds the flow in whatever NiFi, its REST API or its Registry has put around it.

use crate::Format;
use crate::diagnostics::Report;
use crate::tree::Node;

/// The flow as a definition, which has its root group in `flowContents`.
pub(crate) fn unwrap<'t>(mut tree: Node<'t>, report: &mut Report) -> Option<(Node<'t>, Format)> {
    // Registry's storage, in git or on disk.
    if tree.get("header").is_some()
        && let Some(content) = tree.take("content")
    {
        tree = content;
    }
    for wrapper in ["versionedFlowSnapshot", "flowSnapshot", "processGroup"] {
        tree = tree.take(wrapper).unwrap_or(tree);
    }
    if tree.get("flowContents").is_some() {
        return Some((tree, Format::FlowDefinition));
    }
    if tree.rename("rootGroup", "flowContents") {
        return Some((tree, Format::FlowJson));
    }
    if tree.str("componentType") == Some("PROCESS_GROUP") || tree.get("processGroups").is_some() {
        return Some((Node::map(tree.span, [("flowContents", tree)]), Format::FlowDefinition));
    }
    let message = match ["processGroupFlow", "revision"].iter().any(|key| tree.get(key).is_some()) {
        true => "this is the REST API's view of a flow, not its definition",
        false => "this JSON holds no flow: it has neither 'flowContents' nor 'rootGroup'",
    };
    let help = "in NiFi, right-click a process group and choose Download flow definition";
    report.add(tree.span, message, Some(help.to_owned()));
    None
}
