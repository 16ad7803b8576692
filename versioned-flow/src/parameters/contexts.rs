//! Inheritance among parameter contexts.

use std::collections::HashSet;

use stoplog_api::flow::VersionedParameterContext;
use stoplog_expression::parameter_references;

use super::surroundings::{Context, Definition, Source, Surroundings, Value};
use crate::sensitive::is_one_reference;
use crate::wording::Quoted;

/// The most contexts that one may draw on, itself included.
const LONGEST_LINEAGE: usize = 100;

/// The contexts in which a parameter is looked for: a context's own parameters come first, then
/// all that its first inherited context has or inherits, then those of its second.
pub(crate) struct Lineage<'a> {
    pub name: &'a str,
    contexts: Vec<(&'a str, &'a Context)>,
    /// Why the list ends early. What lies beyond might have been overridden, so it is not used.
    pub flaw: Option<String>,
}

impl<'a> Lineage<'a> {
    pub(super) fn of(name: &'a str, surroundings: &'a Surroundings) -> Self {
        let mut lineage = Self { name, contexts: Vec::new(), flaw: None };
        lineage.flaw = lineage.add(name, &mut Vec::new(), surroundings).err();
        lineage
    }

    fn add(
        &mut self,
        name: &'a str,
        heirs: &mut Vec<&'a str>,
        surroundings: &'a Surroundings,
    ) -> Result<(), String> {
        let quoted = Quoted(name);
        if heirs.contains(&name) {
            return Err(format!("the parameter context {quoted} inherits from itself"));
        } else if self.contexts.iter().any(|(known, _)| *known == name) {
            return Ok(());
        } else if self.contexts.len() == LONGEST_LINEAGE || heirs.len() == LONGEST_LINEAGE {
            let own = Quoted(self.name);
            return Err(format!("{own} draws on more than {LONGEST_LINEAGE} parameter contexts"));
        }
        let context = surroundings.contexts.get(name).ok_or_else(|| match heirs.last() {
            Some(heir) => {
                format!("there is no parameter context {quoted}, which {} inherits", Quoted(heir))
            }
            None => format!("there is no parameter context {quoted}"),
        })?;
        if context.inherited.len() >= LONGEST_LINEAGE {
            return Err(format!(
                "{quoted} draws on more than {LONGEST_LINEAGE} parameter contexts"
            ));
        }
        self.contexts.push((name, context));
        heirs.push(name);
        context.inherited.iter().try_for_each(|next| self.add(next, heirs, surroundings))?;
        heirs.pop();
        Ok(())
    }

    /// The parameter of this name. One whose value is just a reference to another, which is
    /// equally sensitive, has that one's value as it was written.
    pub(super) fn get(&self, name: &str) -> Option<&'a Definition> {
        let strongest = |name| self.contexts.iter().find_map(|(_, it)| it.parameters.get(name));
        let own = strongest(name)?;
        let meant = match &own.value {
            Value::Text(text) if is_one_reference(text) => {
                parameter_references(text).into_iter().find_map(strongest)
            }
            _ => None,
        };
        Some(meant.filter(|meant| meant.sensitive == own.sensitive).unwrap_or(own))
    }

    /// The names of all its parameters.
    pub(crate) fn names(&self) -> impl Iterator<Item = &'a str> {
        self.contexts.iter().flat_map(|(_, context)| context.parameters.keys().map(String::as_str))
    }
}

/// What is wrong with one of a flow's contexts, whether or not any component suffers from it.
pub fn check_context(context: &VersionedParameterContext, all: &Surroundings) -> Vec<String> {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || " ._-".contains(it);
    let mut seen = HashSet::new();
    let flaws = context.parameters.iter().filter_map(|parameter| {
        let name = &parameter.name;
        let flaw = if name.is_empty() || !name.chars().all(is_allowed) {
            "needs a name of letters, digits, spaces, '.', '_' and '-'".to_owned()
        } else if !seen.insert(name) {
            "is defined twice".to_owned()
        } else {
            Source::of(parameter).err()?
        };
        Some(format!("the parameter {} of {} {flaw}", Quoted(name), Quoted(&context.name)))
    });
    let unnamed = context.name.is_empty().then(|| "a parameter context needs a name".to_owned());
    flaws.chain(unnamed).chain(Lineage::of(&context.name, all).flaw).collect()
}
