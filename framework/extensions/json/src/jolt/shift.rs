//! The operation that copies values from the input to places in a new document.

use stoplog_api::ProcessError;

use super::syntax::{
    Lookup, Name, Stars, Step, Walk, has, members, path, reference, under, unescape,
};
use super::tree::{Budget, Key, Tree};

#[derive(Debug)]
enum Selector {
    Key(Stars),
    /// A key that is made of others, with `&`.
    Computed(Name),
    /// `@` with a path: a value from elsewhere in the input.
    Value(Lookup),
    /// `$`: a key as a value.
    KeyAsValue(usize, usize),
    /// `#`: text as a value.
    Constant(String),
}

#[derive(Debug)]
enum Action {
    Write(Vec<Vec<Step>>),
    Descend(Shift),
}

type Rule = (Selector, Action);

#[derive(Debug, Default)]
pub(super) struct Shift {
    /// These need no key of the input.
    special: Vec<Rule>,
    literal: Vec<Rule>,
    /// The most particular first.
    computed: Vec<Rule>,
    /// Whether a computed rule might match the key of a literal one.
    overlaps: bool,
}

fn selector(key: &str) -> Result<Selector, String> {
    Ok(match (key.get(..1), key.get(1..).unwrap_or_default()) {
        (Some("@"), rest) => Selector::Value(Lookup::parse(rest, 0)?),
        (Some("#"), rest) => Selector::Constant(unescape(rest)),
        (Some("$"), rest) => match reference(rest)? {
            ((up, part), "") => Selector::KeyAsValue(up, part),
            _ => return Err("write \\\\$ for a key that begins with a dollar sign".to_owned()),
        },
        _ if has(key, '&') => Selector::Computed(Name::parse(key, 0)?),
        _ => Selector::Key(Stars::new(key)),
    })
}

fn action(value: &Tree<'_>) -> Result<Action, String> {
    let target = |it: &Tree<'_>| path(it.as_text().ok_or("a place in the output must be text")?, 0);
    Ok(match value {
        Tree::Map(_) => Action::Descend(Shift::compile(value)?),
        Tree::Null | Tree::List(_) => {
            Action::Write(value.children().map(target).collect::<Result<_, _>>()?)
        }
        Tree::Scalar(_) => Action::Write(vec![target(value)?]),
    })
}

fn stars(rule: &Rule) -> Option<&Stars> {
    if let Selector::Key(stars) = &rule.0 { Some(stars) } else { None }
}

fn literal(rule: &Rule) -> Option<&str> {
    stars(rule)?.literal()
}

impl Shift {
    pub(super) fn compile(spec: &Tree<'_>) -> Result<Self, String> {
        let mut shift = Self::default();
        for (key, value) in members(spec)? {
            let rule = (selector(key).map_err(under(key))?, action(value).map_err(under(key))?);
            match rule.0 {
                _ if literal(&rule).is_some() => shift.literal.push(rule),
                Selector::Key(_) | Selector::Computed(_) => shift.computed.push(rule),
                _ => shift.special.push(rule),
            }
        }
        shift.computed.sort_by_key(|rule| stars(rule).map(Stars::rank));
        let might_match = |rule, key| stars(rule).is_none_or(|stars| stars.matches(key));
        shift.overlaps = shift
            .literal
            .iter()
            .filter_map(literal)
            .any(|key| shift.computed.iter().any(|it| might_match(it, key)));
        Ok(shift)
    }

    pub(super) fn apply<'a>(
        &'a self,
        input: &Tree<'a>,
        budget: &Budget,
    ) -> Result<Tree<'a>, ProcessError> {
        let root = |counter| Level { tree: input, key: "root".into(), stars: None, counter };
        let mut shifter = Shifter {
            walked: Walked { levels: vec![root(0), root(1)], counts: vec![0, 0] },
            output: Tree::Null,
            budget,
        };
        shifter.descend(self, input)?;
        Ok(shifter.output)
    }
}

#[derive(Clone)]
struct Level<'t, 'a> {
    tree: &'t Tree<'a>,
    key: Key<'a>,
    stars: Option<&'a Stars>,
    /// Its place in `counts`. A level that `@` makes shares its parent's.
    counter: usize,
}

struct Walked<'t, 'a> {
    levels: Vec<Level<'t, 'a>>,
    counts: Vec<usize>,
}

impl<'t, 'a> Walked<'t, 'a> {
    fn level(&self, up: usize) -> Option<&Level<'t, 'a>> {
        self.levels.iter().nth_back(up)
    }
}

impl<'a> Walk<'a> for Walked<'_, 'a> {
    fn key(&self, up: usize, part: usize) -> Option<Key<'a>> {
        let Level { key, stars, .. } = self.level(up)?;
        if part == 0 { Some(key.clone()) } else { stars.as_ref()?.part(key, part) }
    }

    fn tree(&self, up: usize) -> Option<&Tree<'a>> {
        Some(self.level(up)?.tree)
    }

    fn matches(&self, up: usize) -> Option<usize> {
        self.counts.get(self.level(up)?.counter).copied()
    }
}

/// A step of a path, worked out.
enum Place<'a> {
    Member(Key<'a>),
    /// Without an index, a new last one.
    Item(Option<usize>),
}

struct Shifter<'t, 'a> {
    walked: Walked<'t, 'a>,
    output: Tree<'a>,
    budget: &'t Budget,
}

impl<'t, 'a> Shifter<'t, 'a> {
    fn descend(&mut self, shift: &'a Shift, input: &'t Tree<'a>) -> Result<(), ProcessError> {
        self.budget.work(1 + shift.literal.len() + shift.special.len())?;
        shift.special.iter().try_for_each(|rule| self.special(rule, input))?;
        // A scalar is matched as if it were a key.
        if let Some(key) = input.to_key() {
            return self.offer(shift, &shift.literal, key, &Tree::Null);
        }
        if !shift.overlaps {
            for rule in &shift.literal {
                if let Some((key, child)) =
                    literal(rule).and_then(|key| Some((key, input.get(key)?)))
                {
                    self.enter(rule, key.into(), child)?;
                }
            }
        }
        let literals = if shift.overlaps { &shift.literal[..] } else { &[] };
        for (place, child) in
            input.children().enumerate().take_while(|_| !shift.computed.is_empty())
        {
            self.offer(shift, literals, input.key_at(place), child)?;
        }
        Ok(())
    }

    /// Applies the first rule that matches a key.
    fn offer(
        &mut self,
        shift: &'a Shift,
        literals: &'a [Rule],
        key: Key<'a>,
        child: &'t Tree<'a>,
    ) -> Result<(), ProcessError> {
        self.budget.work(literals.len() + shift.computed.len())?;
        let matches = |rule: &&'a Rule| match &rule.0 {
            Selector::Key(stars) => stars.matches(&key),
            Selector::Computed(name) => name.evaluate(&self.walked).as_ref() == Some(&key),
            _ => false,
        };
        literals
            .iter()
            .chain(&shift.computed)
            .find(matches)
            .map_or(Ok(()), |rule| self.enter(rule, key, child))
    }

    fn enter(
        &mut self,
        rule: &'a Rule,
        key: Key<'a>,
        tree: &'t Tree<'a>,
    ) -> Result<(), ProcessError> {
        let level = Level { tree, key, stars: stars(rule), counter: self.walked.counts.len() };
        self.act(&rule.1, level, tree)?;
        self.count_match();
        Ok(())
    }

    fn count_match(&mut self) {
        if let Some(level) = self.walked.levels.last() {
            self.walked.counts[level.counter] += 1;
        }
    }

    fn special(
        &mut self,
        (selector, action): &'a Rule,
        input: &'t Tree<'a>,
    ) -> Result<(), ProcessError> {
        let key = match selector {
            Selector::Constant(text) => Some(text.into()),
            Selector::KeyAsValue(up, part) => self.walked.key(*up, *part),
            Selector::Value(lookup) => return self.transpose(lookup, action),
            Selector::Key(_) | Selector::Computed(_) => None,
        };
        let Some(key) = key else { return Ok(()) };
        let level =
            Level { tree: input, key: key.clone(), stars: None, counter: self.walked.counts.len() };
        self.act(action, level, &Tree::text(key))
    }

    fn transpose(&mut self, lookup: &'a Lookup, action: &'a Action) -> Result<(), ProcessError> {
        let Some(level) = self.walked.level(0).cloned() else { return Ok(()) };
        let start = self.walked.level(lookup.up).map(|level| level.tree);
        let Some(value) = start.and_then(|start| lookup.follow(start, &self.walked)) else {
            return Ok(());
        };
        if let Action::Write(_) = action {
            return self.act(action, level, value);
        }
        self.act(action, Level { tree: value, ..level }, value)?;
        self.count_match();
        Ok(())
    }

    fn act(
        &mut self,
        action: &'a Action,
        level: Level<'t, 'a>,
        value: &Tree<'a>,
    ) -> Result<(), ProcessError> {
        let tree = level.tree;
        self.walked.levels.push(level);
        self.walked.counts.push(0);
        match action {
            Action::Descend(shift) => self.descend(shift, tree)?,
            Action::Write(targets) => {
                targets.iter().try_for_each(|target| self.write(target, value))?
            }
        }
        self.walked.levels.pop();
        self.walked.counts.pop();
        Ok(())
    }

    /// A place that cannot be worked out, or that something else is in the way of, gets nothing.
    /// A second value for one place makes a list of it.
    fn write(&mut self, target: &'a [Step], value: &Tree<'a>) -> Result<(), ProcessError> {
        let resolve = |step: &'a Step| match step {
            Step::Member(name) => name.evaluate(&self.walked).map(Place::Member),
            Step::Item(name) => {
                name.evaluate(&self.walked)?.parse().ok().map(|index| Place::Item(Some(index)))
            }
            Step::Append => Some(Place::Item(None)),
        };
        let Some(steps) = target.iter().map(resolve).collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        let mut place = &mut self.output;
        for step in steps {
            if *place == Tree::Null {
                self.budget.make(4 * place.size())?;
                *place = if let Place::Member(_) = step {
                    Tree::empty_map()
                } else {
                    Tree::List(Vec::new())
                };
            }
            place = match (step, place) {
                (Place::Member(key), Tree::Map(members)) => {
                    self.budget.make(if members.contains_key(&key) { 0 } else { key.len() })?;
                    members.entry(key).or_default()
                }
                (Place::Item(index), Tree::List(items)) => {
                    let index = index.unwrap_or(items.len());
                    self.budget.reach(items, index)?;
                    &mut items[index]
                }
                _ => return Ok(()),
            };
        }
        let value = self.budget.copy(value)?;
        match place {
            Tree::Null => *place = value,
            Tree::List(items) => items.push(value),
            _ => *place = Tree::List(vec![std::mem::take(place), value]),
        }
        Ok(())
    }
}
