//! The operations that set values in place, from other values and through functions.

use std::borrow::Cow;

use stoplog_api::ProcessError;
use stoplog_expression::Json;

use super::functions::{self, Function};
use super::syntax::{Lookup, Stars, Walk, members, split, under};
use super::tree::{Budget, Key, Tree};

/// Which values a rule may set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Overwrite,
    /// Those that are null or missing.
    Default,
    /// Those that are missing.
    Define,
}

#[derive(Debug)]
enum Argument {
    Literal(Tree<'static>),
    Value(Lookup),
    /// `^` reads a context, which NiFi leaves empty.
    Absent,
}

#[derive(Debug)]
enum Source {
    Plain(Argument),
    /// With no arguments, it is called on the present value.
    Call(Function, Vec<Argument>),
}

#[derive(Debug)]
enum Action {
    /// The first of these that gives a value.
    Set(Vec<Source>),
    Descend(Modify),
}

#[derive(Debug)]
struct Rule {
    key: Stars,
    mode: Mode,
    /// `?`: only where there is a value already.
    must_exist: bool,
    action: Action,
}

#[derive(Debug, Default)]
pub(super) struct Modify {
    literal: Vec<Rule>,
    computed: Vec<Rule>,
    /// Whether its keys are indexes or names; `None` if it has only `*`.
    is_for_list: Option<bool>,
}

fn argument(text: &str, is_in_call: bool) -> Result<Argument, String> {
    let owned = |text: &str| Tree::text(text.to_owned());
    Ok(Argument::Literal(match text.chars().next() {
        Some('@') => return Lookup::parse(&text[1..], 0).map(Argument::Value),
        Some('^') => return Ok(Argument::Absent),
        _ if !is_in_call => owned(text),
        None => Tree::Null,
        Some('\'') if text.len() > 1 && text.ends_with('\'') => owned(&text[1..text.len() - 1]),
        _ if ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) => {
            Tree::Scalar(Json::Boolean(text.eq_ignore_ascii_case("true")))
        }
        _ => functions::number(&owned(text)).map_or_else(|| owned(text), Tree::Scalar),
    }))
}

fn source(value: &Tree<'static>) -> Result<Source, String> {
    let Some(text) = value.as_text() else {
        return Ok(Source::Plain(Argument::Literal(value.clone())));
    };
    let Some(call) = text.strip_prefix('=') else {
        return argument(text, false).map(Source::Plain);
    };
    let (name, arguments) = match call.split_once('(') {
        Some((name, rest)) => (
            name,
            rest.trim_end()
                .strip_suffix(')')
                .ok_or_else(|| format!("'{text}' does not end with a bracket"))?,
        ),
        None => (call, ""),
    };
    let function =
        functions::named(name.trim()).ok_or_else(|| format!("there is no function '{name}'"))?;
    let each = split(arguments, ',', true).into_iter().filter(|_| !arguments.is_empty());
    Ok(Source::Call(
        function,
        each.map(|text| argument(text.trim(), true)).collect::<Result<_, _>>()?,
    ))
}

impl Modify {
    pub(super) fn compile(spec: &Tree<'static>, mode: Mode) -> Result<Self, String> {
        let mut modify = Self::default();
        for (written, value) in members(spec)? {
            let (own_mode, key) = match written.split_at_checked(1) {
                Some(("+", key)) => (Mode::Overwrite, key),
                Some(("~", key)) => (Mode::Default, key),
                Some(("_", key)) => (Mode::Define, key),
                _ => (mode, written),
            };
            let optional = key.strip_suffix('?').filter(|key| !key.ends_with('\\'));
            let key = optional.unwrap_or(key);
            let index = key.strip_prefix('[').and_then(|key| key.strip_suffix(']'));
            if index.is_some_and(|index| index.parse::<u32>().is_err()) {
                return Err(format!("'{written}' is not an index"));
            }
            let action = match value {
                Tree::Map(members) if !members.is_empty() => {
                    Self::compile(value, mode).map(Action::Descend)
                }
                Tree::List(items) if !items.is_empty() => {
                    items.iter().map(source).collect::<Result<_, _>>().map(Action::Set)
                }
                _ => source(value).map(|only| Action::Set(vec![only])),
            };
            let (key, action) = (Stars::new(index.unwrap_or(key)), action.map_err(under(written))?);
            if !key.is_lone()
                && modify.is_for_list.replace(index.is_some()) == Some(index.is_none())
            {
                return Err(format!("'{written}': indexes and names cannot be mixed"));
            }
            let rules =
                if key.literal().is_some() { &mut modify.literal } else { &mut modify.computed };
            rules.push(Rule { key, mode: own_mode, must_exist: optional.is_some(), action });
        }
        modify.computed.sort_by_key(|rule| rule.key.rank());
        Ok(modify)
    }

    fn container(&self) -> Option<Tree<'static>> {
        self.is_for_list
            .map(|is_list| if is_list { Tree::List(Vec::new()) } else { Tree::empty_map() })
    }

    pub(super) fn apply<'a>(
        &'a self,
        tree: &mut Tree<'a>,
        budget: &Budget,
    ) -> Result<(), ProcessError> {
        if *tree == Tree::Null {
            *tree = self.container().unwrap_or_default();
        }
        Modifier { root: tree, levels: Vec::new(), budget }.descend(self)
    }
}

struct Level<'a> {
    key: Key<'a>,
    stars: &'a Stars,
    /// `None` while it is missing.
    place: Option<usize>,
}

/// The document changes under it, so it finds each level from the root.
struct Modifier<'t, 'a> {
    root: &'t mut Tree<'a>,
    levels: Vec<Level<'a>>,
    budget: &'t Budget,
}

impl<'a> Walk<'a> for Modifier<'_, 'a> {
    fn key(&self, up: usize, part: usize) -> Option<Key<'a>> {
        self.levels.iter().nth_back(up).and_then(|level| level.stars.part(&level.key, part))
    }

    fn tree(&self, up: usize) -> Option<&Tree<'a>> {
        // As in Jolt, the root is also the level above itself.
        let depth = (self.levels.len() + 1).checked_sub(up)?.saturating_sub(1);
        self.levels[..depth].iter().try_fold(&*self.root, |tree, level| tree.at(level.place?))
    }

    fn matches(&self, _: usize) -> Option<usize> {
        None
    }
}

impl<'a> Modifier<'_, 'a> {
    fn here(&mut self, up: usize) -> Option<&mut Tree<'a>> {
        self.levels[..self.levels.len() - up]
            .iter()
            .try_fold(&mut *self.root, |tree, level| tree.at_mut(level.place?))
    }

    fn descend(&mut self, modify: &'a Modify) -> Result<(), ProcessError> {
        let budget = self.budget;
        let Some(tree) = self.here(0) else { return Ok(()) };
        let (size, is_list) = (tree.len(), matches!(tree, Tree::List(_)));
        match tree {
            Tree::Null | Tree::Scalar(_) => return Ok(()),
            _ if modify.is_for_list == Some(!is_list) => return Ok(()),
            Tree::List(items) => {
                let indexes = modify
                    .literal
                    .iter()
                    .filter(|rule| !rule.must_exist)
                    .filter_map(|rule| rule.key.literal()?.parse().ok());
                indexes.max().map_or(Ok(()), |last| budget.reach(items, last))?;
            }
            Tree::Map(_) => {}
        }
        budget.work(modify.literal.len() + modify.computed.len() * size)?;
        for rule in &modify.literal {
            let key = rule.key.literal().unwrap_or_default();
            let place = self.tree(0).and_then(|tree| tree.place_of(key));
            self.enter(
                rule,
                Level { key: key.into(), stars: &rule.key, place },
                place.is_some_and(|it| !is_list || it < size),
            )?;
        }
        let count = self.tree(0).map_or(0, Tree::len);
        for place in (0..count).take_while(|_| !modify.computed.is_empty()) {
            let key = self.tree(0).map(|tree| tree.key_at(place)).unwrap_or_default();
            // As in Jolt, an item that is to be defined by its index is left to that rule alone.
            let is_defined = |it: &Rule| it.mode == Mode::Define && it.key.matches(&key);
            if let Some(rule) = modify.computed.iter().find(|rule| rule.key.matches(&key))
                && !(is_list && modify.literal.iter().any(is_defined))
            {
                self.enter(
                    rule,
                    Level { key, stars: &rule.key, place: Some(place) },
                    !is_list || place < size,
                )?;
            }
        }
        Ok(())
    }

    fn enter(
        &mut self,
        rule: &'a Rule,
        level: Level<'a>,
        exists: bool,
    ) -> Result<(), ProcessError> {
        if rule.must_exist && !exists {
            return Ok(());
        }
        self.levels.push(level);
        let is_null = self.tree(0).is_none_or(|tree| *tree == Tree::Null);
        let may_set = match rule.mode {
            Mode::Overwrite => true,
            Mode::Default => is_null,
            Mode::Define => !exists && is_null,
        };
        match &rule.action {
            Action::Set(sources) => {
                for source in sources.iter().take_while(|_| may_set) {
                    if let Some(value) = self.evaluate(source, exists)? {
                        self.set(value)?;
                        break;
                    }
                }
            }
            Action::Descend(inner) => {
                inner
                    .container()
                    .filter(|_| is_null && may_set)
                    .map_or(Ok(()), |it| self.set(it))?;
                self.descend(inner)?;
            }
        }
        self.levels.pop();
        Ok(())
    }

    fn argument(&self, argument: &'a Argument) -> Option<&Tree<'a>> {
        match argument {
            Argument::Literal(value) => Some(value),
            Argument::Value(lookup) => lookup.evaluate(self),
            Argument::Absent => None,
        }
    }

    fn evaluate(&self, source: &'a Source, exists: bool) -> Result<Option<Tree<'a>>, ProcessError> {
        let (function, arguments): (_, Vec<_>) = match source {
            Source::Plain(argument) => {
                return self.argument(argument).map(|value| self.budget.copy(value)).transpose();
            }
            Source::Call(function, arguments) => match &arguments[..] {
                [] => (function, Vec::from_iter(self.tree(0).filter(|_| exists))),
                [only] => (function, Vec::from_iter(self.argument(only))),
                several => (
                    function,
                    several.iter().map(|it| self.argument(it).unwrap_or(&Tree::Null)).collect(),
                ),
            },
        };
        self.budget.work(arguments.iter().map(|it| it.size() / 16).sum())?;
        let result = function(&arguments, self.budget)?;
        result.as_ref().map_or(Ok(()), |value| self.budget.make(value.size())).map(|()| result)
    }

    fn set(&mut self, value: Tree<'a>) -> Result<(), ProcessError> {
        value.check_depth(self.levels.len())?;
        if let Some(tree) = self.here(0) {
            *tree = value;
        } else if let Some(key) = self.levels.last().map(|level| Cow::clone(&level.key))
            && let Some(Tree::Map(members)) = self.here(1)
        {
            let place = members.insert_full(key, value).0;
            self.levels.last_mut().into_iter().for_each(|level| level.place = Some(place));
            self.budget.make(4 * Tree::Null.size())?;
        }
        Ok(())
    }
}
