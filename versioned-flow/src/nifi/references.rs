//! Makes identifiers unique in the whole flow, and points references at them.
//!
//! In NiFi an identifier need only be unique in its group, so two copies of one versioned flow
//! share theirs. A `flow.json` also refers to services by a second, instance identifier.

use std::collections::HashMap;

use stoplog_api::flow::ComponentKind as Kind;

use super::fields::{REMOTE_GROUPS, SHARED_IDENTIFIER};
use crate::identity;
use crate::tree::Node;
use crate::yaml::CHILDREN;

/// Rewrites the root group. It also sorts connections by the names of their ends.
pub(super) fn resolve(root: &mut Node<'_>) {
    let mut uses = HashMap::new();
    count(root, &mut uses);
    Resolver { uses, services: Vec::new() }.group(root);
}

fn count(component: &Node<'_>, uses: &mut HashMap<String, usize>) {
    if let Some(identifier) = component.str("identifier").filter(|it| !it.is_empty()) {
        *uses.entry(identifier.to_owned()).or_default() += 1;
    }
    for (list, kind) in CHILDREN {
        for child in component.list(list) {
            match (kind, child.str("identifier")) {
                (Kind::Group, _) => count(child, uses),
                (_, None | Some("")) => {}
                (_, Some(identifier)) => *uses.entry(identifier.to_owned()).or_default() += 1,
            }
        }
    }
}

fn text(node: &Node<'_>, key: &str) -> String {
    node.str(key).unwrap_or_default().to_owned()
}

/// What the file may call a component.
fn aliases<'n>(component: &'n Node<'_>) -> impl Iterator<Item = &'n str> {
    let identifier = component.str(SHARED_IDENTIFIER).or(component.str("identifier"));
    identifier.into_iter().chain(component.str("instanceIdentifier")).filter(|it| !it.is_empty())
}

struct Resolver {
    uses: HashMap<String, usize>,
    /// For each group around the current one, the identifiers of its services by their aliases.
    services: Vec<HashMap<String, String>>,
}

impl Resolver {
    fn group(&mut self, group: &mut Node<'_>) {
        let own = text(group, "identifier");
        for (list, _) in CHILDREN {
            group.list_mut(list).iter_mut().for_each(|child| self.make_unique(child, &own));
        }
        let services = group.list("controllerServices").iter().flat_map(|service| {
            aliases(service).map(|alias| (alias.to_owned(), text(service, "identifier")))
        });
        self.services.push(services.filter(|(_, identifier)| !identifier.is_empty()).collect());
        for list in ["controllerServices", "processors"] {
            group.list_mut(list).iter_mut().for_each(|user| self.point_at_services(user));
        }
        group.list_mut("processGroups").iter_mut().for_each(|child| self.group(child));
        self.services.pop();

        let Some(mut connections) = group.take("connections") else { return };
        let ends = Ends::of(group);
        let mut resolved = Vec::from_iter(
            connections.items_mut().iter_mut().map(|it| (ends.connect(it), std::mem::take(it))),
        );
        resolved.sort_by(|a, b| a.0.cmp(&b.0));
        let sorted = Node::list_of(connections.span, resolved.into_iter().map(|(_, it)| it));
        group.put("connections", sorted);
    }

    /// Every copy gets a new one, so that which is first in the file does not matter.
    fn make_unique(&self, component: &mut Node<'_>, group: &str) {
        if component.str("identifier").is_none_or(str::is_empty) {
            component.rename("instanceIdentifier", "identifier");
        }
        let is_shared = |identifier: &&str| self.uses.get(*identifier).is_some_and(|&n| n > 1);
        if let Some(shared) = component.str("identifier").filter(is_shared) {
            let unique = identity::of_copy(group, shared);
            let span = component.get("identifier").map_or(component.span, |it| it.span);
            component.rename("identifier", SHARED_IDENTIFIER);
            component.put("identifier", Node::string(span, unique));
        }
    }

    fn point_at_services(&self, user: &mut Node<'_>) {
        for property in user.get_mut("properties").map_or(&mut [][..], Node::entries_mut) {
            let Some(value) = property.value.as_str() else { continue };
            if let Some(service) = self.services.iter().rev().find_map(|group| group.get(value)) {
                property.value = Node::string(property.value.span, service.clone());
            }
        }
    }
}

struct Target<'n> {
    identifier: &'n str,
    name: &'n str,
    is_processor: bool,
    /// The type of end and the remote group, for a port of one.
    remote: Option<(&'static str, &'n str)>,
}

/// What the connections of one group can reach.
#[derive(Default)]
struct Ends<'n> {
    /// By the alias of a child group, or by nothing, and then by their own aliases.
    targets: HashMap<(&'n str, &'n str), Target<'n>>,
    children: HashMap<&'n str, &'n str>,
}

impl<'n> Ends<'n> {
    fn of(group: &'n Node<'_>) -> Self {
        let mut ends = Self::default();
        for list in ["processors", "funnels", "inputPorts", "outputPorts"] {
            for it in group.list(list) {
                aliases(it).for_each(|alias| ends.add(("", alias), it, list == "processors", None));
            }
        }
        for child in group.list("processGroups") {
            let identifier = child.str("identifier").unwrap_or_default();
            ends.children.extend(aliases(child).map(|alias| (alias, identifier)));
            for port in child.list("inputPorts").iter().chain(child.list("outputPorts")) {
                // Early versions wrote a groupId that matches nothing.
                for home in aliases(child).chain([""]) {
                    aliases(port).for_each(|alias| ends.add((home, alias), port, false, None));
                }
            }
        }
        for remote in group.list(REMOTE_GROUPS) {
            let home = remote.str("identifier").unwrap_or_default();
            for (list, kind) in
                [("inputPorts", "REMOTE_INPUT_PORT"), ("outputPorts", "REMOTE_OUTPUT_PORT")]
            {
                for port in remote.list(list) {
                    let by_name = port.str("name").map(|name| (home, name));
                    for key in aliases(port).flat_map(|it| [(home, it), ("", it)]).chain(by_name) {
                        ends.add(key, port, false, Some((kind, home)));
                    }
                }
            }
        }
        ends
    }

    fn add(
        &mut self,
        key: (&'n str, &'n str),
        component: &'n Node<'_>,
        is_processor: bool,
        remote: Option<(&'static str, &'n str)>,
    ) {
        let [identifier, name] =
            ["identifier", "name"].map(|key| component.str(key).unwrap_or_default());
        self.targets.entry(key).or_insert(Target { identifier, name, is_processor, remote });
    }

    fn find<'s>(&'s self, end: &'s Node<'_>) -> Option<&'s Target<'s>> {
        let targets: &'s HashMap<(&'s str, &'s str), Target<'s>> = &self.targets;
        if let Some(name) = end.as_str() {
            return targets.get(&("", name)).filter(|target| target.remote.is_some());
        }
        let home = end.str("groupId").unwrap_or_default();
        let is_remote = end.str("type").is_some_and(|kind| kind.starts_with("REMOTE_"));
        let identifiers = ["id", "instanceIdentifier"].into_iter().filter_map(|key| end.str(key));
        let by_name = end.str("name").filter(|_| is_remote).map(|name| (home, name));
        let mut keys = identifiers.flat_map(|it| [(home, it), ("", it)]).chain(by_name);
        keys.find_map(|key| targets.get(&key).filter(|it| it.remote.is_some() || !is_remote))
    }

    /// Rewrites the ends of a connection, and returns what it is sorted by.
    fn connect(&self, connection: &mut Node<'_>) -> [String; 4] {
        let [source, destination] = ["source", "destination"].map(|role| {
            let Some(end) = connection.get_mut(role) else { return String::new() };
            let span = end.get("id").map_or(end.span, |id| id.span);
            let string = |text: &str| Node::string(span, text.to_owned());
            let Some(target) = self.find(end) else {
                if let Some(child) = end.str("groupId").and_then(|it| self.children.get(it)) {
                    end.put("groupId", string(child));
                }
                end.retain(|field| ["id", "type", "groupId"].contains(&&*field.key));
                return end.as_str().unwrap_or_default().to_owned();
            };
            let (name, is_processor) = (target.name.to_owned(), target.is_processor);
            let remote = target.remote.map(|(kind, home)| [("type", kind), ("groupId", home)]);
            let fields =
                [("id", target.identifier)].into_iter().chain(remote.into_iter().flatten());
            *end = Node::map(span, fields.map(|(key, value)| (key, string(value))));
            if role == "source" && !is_processor {
                connection.take("selectedRelationships");
            }
            name
        });
        [source, destination, text(connection, "name"), text(connection, "identifier")]
    }
}
