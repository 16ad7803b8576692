//! The operations that change a document in place without looking elsewhere in it: default,
//! remove, cardinality and sort.

use stoplog_api::ProcessError;

use super::syntax::{Stars, members, under};
use super::tree::{Budget, Tree};

#[derive(Debug)]
pub(super) enum Defaults {
    Value(Tree<'static>),
    /// Whether it is for an array, and for each rule its keys: one that is made if it is missing,
    /// several of which none is, or `*`.
    Inside(bool, Vec<(Vec<String>, Defaults)>),
}

impl Defaults {
    pub(super) fn compile(spec: &Tree<'static>, is_array: bool) -> Result<Self, String> {
        let Tree::Map(members) = spec else { return Ok(Self::Value(spec.clone())) };
        let mut rules = Vec::new();
        for (key, value) in members.iter() {
            let keys: Vec<_> = key.trim_end_matches("[]").split('|').map(str::to_owned).collect();
            if is_array && keys.iter().any(|key| key != "*" && key.parse::<u32>().is_err()) {
                return Err(format!("'{key}' is not an index"));
            }
            rules.push((keys, Self::compile(value, key.ends_with("[]")).map_err(under(key))?));
        }
        rules.sort_by_key(|(keys, _)| {
            (keys[0] == "*", keys.len(), (keys.len() > 1).then(|| keys.clone()))
        });
        Ok(Self::Inside(is_array, rules))
    }

    pub(super) fn apply<'a>(
        &'a self,
        tree: &mut Tree<'a>,
        is_root: bool,
        budget: &Budget,
    ) -> Result<(), ProcessError> {
        let (is_array, rules) = match self {
            Self::Inside(is_array, rules) => (*is_array, rules),
            Self::Value(value) if *tree == Tree::Null => {
                return budget.copy(value).map(|copy| *tree = copy);
            }
            Self::Value(_) => return Ok(()),
        };
        if *tree == Tree::Null {
            budget.make(4 * tree.size())?;
            *tree = if is_array { Tree::List(Vec::new()) } else { Tree::empty_map() };
        }
        // A document that is an array is taken as one without being told.
        let is_array = is_array || is_root && matches!(tree, Tree::List(_));
        if is_array != matches!(tree, Tree::List(_)) {
            return Ok(());
        }
        for (keys, inner) in rules {
            let places = match (&keys[..], &mut *tree) {
                ([star], tree) if star == "*" => (0..tree.len()).collect(),
                ([key], Tree::Map(members)) => {
                    let entry = members.entry(key.into());
                    let place = entry.index();
                    entry.or_default();
                    vec![place]
                }
                ([key], Tree::List(items)) => {
                    let index = key.parse().ok();
                    index.map_or(Ok(()), |index| budget.reach(items, index))?;
                    Vec::from_iter(index)
                }
                (_, tree) => keys.iter().filter_map(|key| tree.place_of(key)).collect(),
            };
            budget.work(places.len())?;
            for place in places {
                tree.at_mut(place).map_or(Ok(()), |child| inner.apply(child, false, budget))?;
            }
        }
        Ok(())
    }
}

/// For each pattern, what to remove within the members that match, or else those members.
#[derive(Debug)]
pub(super) struct Removal(Vec<(Stars, Option<Removal>)>);

impl Removal {
    pub(super) fn compile(spec: &Tree<'_>) -> Result<Self, String> {
        let rule = |(key, value): (&str, &Tree<'_>)| match value.as_text() {
            Some(text) if text.trim().is_empty() => Ok((Stars::new(key), None)),
            Some(_) => Err(format!("'{key}': the value must be empty text or an object")),
            None => Ok((Stars::new(key), Some(Self::compile(value).map_err(under(key))?))),
        };
        members(spec)?.map(rule).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn apply(&self, tree: &mut Tree<'_>, budget: &Budget) -> Result<(), ProcessError> {
        budget.work(self.0.len() * tree.len())?;
        let mut kept = Vec::new();
        for place in 0..tree.len() {
            let (key, mut stays) = (tree.key_at(place), true);
            for (_, inner) in self.0.iter().filter(|(stars, _)| stars.matches(&key)) {
                match inner.as_ref().zip(tree.at_mut(place)) {
                    Some((inner, child)) => inner.apply(child, budget)?,
                    None => stays = false,
                }
            }
            kept.push(stays);
        }
        let mut kept = kept.into_iter();
        match tree {
            Tree::List(items) => items.retain(|_| kept.next() == Some(true)),
            Tree::Map(members) => members.retain(|_, _| kept.next() == Some(true)),
            _ => {}
        }
        Ok(())
    }
}

#[derive(Debug, Default)]
pub(super) struct Cardinality {
    /// Whether the value itself is to be a list, if that is to be changed.
    is_many: Option<bool>,
    /// The most particular first.
    inside: Vec<(Stars, Cardinality)>,
}

impl Cardinality {
    pub(super) fn compile(spec: &Tree<'_>) -> Result<Self, String> {
        let mut rule = Self::default();
        match spec.as_text().map(|text| &**text) {
            Some(word @ ("ONE" | "MANY")) => rule.is_many = Some(word == "MANY"),
            Some(other) => return Err(format!("'{other}' is neither ONE nor MANY")),
            None => {
                for (key, value) in members(spec)? {
                    match Self::compile(value).map_err(under(key))? {
                        own if key == "@" => rule.is_many = own.is_many,
                        inner => rule.inside.push((Stars::new(key), inner)),
                    }
                }
            }
        }
        rule.inside.sort_by_key(|(stars, _)| (stars.literal().is_none(), stars.rank()));
        Ok(rule)
    }

    pub(super) fn apply(&self, tree: &mut Tree<'_>, budget: &Budget) -> Result<(), ProcessError> {
        *tree = match (self.is_many, std::mem::take(tree)) {
            (Some(false), Tree::List(items)) => items.into_iter().next().unwrap_or_default(),
            (Some(true), Tree::Null) => Tree::List(Vec::new()),
            (Some(true), one @ (Tree::Scalar(_) | Tree::Map(_))) => Tree::List(vec![one]),
            (_, same) => same,
        };
        budget.work(self.inside.len() * tree.len())?;
        for place in 0..if self.inside.is_empty() { 0 } else { tree.len() } {
            let key = tree.key_at(place);
            let rule = self.inside.iter().find(|(stars, _)| stars.matches(&key));
            rule.zip(tree.at_mut(place))
                .map_or(Ok(()), |((_, inner), child)| inner.apply(child, budget))?;
        }
        Ok(())
    }
}

/// Orders the members of every object by name, with those that begin with `~` first.
pub(super) fn sort(tree: &mut Tree<'_>) {
    match tree {
        Tree::List(items) => items.iter_mut().for_each(sort),
        Tree::Map(members) => {
            members.sort_unstable_by(|a, _, b, _| {
                (!a.starts_with('~'), a).cmp(&(!b.starts_with('~'), b))
            });
            members.values_mut().for_each(sort);
        }
        _ => {}
    }
}
