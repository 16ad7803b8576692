//! A specification, compiled.

use stoplog_api::ProcessError;
use stoplog_expression::Json;

use super::modify::{Mode, Modify};
use super::shift::Shift;
use super::simple::{self, Cardinality, Defaults, Removal};
use super::tree::{Budget, Tree};

/// `a|b` compiles what is under it twice, so a short specification can stand for a huge one.
const MOST_RULES: usize = 100_000;

enum Operation {
    Shift(Shift),
    Default(Defaults),
    Remove(Removal),
    Cardinality(Cardinality),
    Sort,
    Modify(Modify),
}

pub(super) struct Chain(Vec<Operation>);

/// Blanks out `//` and `/* */`, which Jolt allows, and keeps the lines where they are.
fn without_comments(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some(at) = rest.find(['"', '/']) {
        plain.push_str(&rest[..at]);
        rest = &rest[at..];
        let mut is_escaped = false;
        let ends_string = |letter| {
            let was_escaped = is_escaped;
            is_escaped = letter == '\\' && !was_escaped;
            letter == '"' && !was_escaped
        };
        let (length, is_comment) = match rest.as_bytes() {
            [b'/', b'/', ..] => (rest.find('\n'), true),
            [b'/', b'*', ..] => (rest[2..].find("*/").map(|at| at + 4), true),
            [b'"', ..] => (rest[1..].find(ends_string).map(|at| at + 2), false),
            _ => (Some(1), false),
        };
        let (piece, after) = rest.split_at(length.unwrap_or(rest.len()));
        plain.extend(
            piece.chars().map(|letter| if is_comment && letter != '\n' { ' ' } else { letter }),
        );
        rest = after;
    }
    plain + rest
}

fn rules(spec: &Tree<'_>) -> usize {
    let each = spec
        .children()
        .enumerate()
        .map(|(place, child)| rules(child).saturating_mul(spec.key_at(place).split('|').count()));
    each.fold(1, usize::saturating_add)
}

pub(super) fn parse(text: &str) -> Result<Tree<'static>, String> {
    let text = without_comments(text.trim_start_matches('\u{feff}'));
    let spec = Json::parse_exact(&text).map_err(|cause| cause.to_string())?.detached().into();
    if rules(&spec) > MOST_RULES {
        Err(format!("it has more than {MOST_RULES} rules"))
    } else {
        Ok(spec)
    }
}

impl Operation {
    fn compile(name: &str, spec: &Tree<'static>) -> Result<Self, String> {
        if name != "sort" && !matches!(spec, Tree::Map(_)) {
            return Err("its specification must be an object".to_owned());
        }
        Ok(match name.strip_suffix("-beta").unwrap_or(name) {
            "shift" => Self::Shift(Shift::compile(spec)?),
            "default" => Self::Default(Defaults::compile(spec, false)?),
            "remove" => Self::Remove(Removal::compile(spec)?),
            "cardinality" | "card" => Self::Cardinality(Cardinality::compile(spec)?),
            "sort" => Self::Sort,
            "modify-overwrite" => Self::Modify(Modify::compile(spec, Mode::Overwrite)?),
            "modify-default" => Self::Modify(Modify::compile(spec, Mode::Default)?),
            "modify-define" => Self::Modify(Modify::compile(spec, Mode::Define)?),
            _ => return Err("there is no such operation".to_owned()),
        })
    }
}

impl Chain {
    /// `name` is that of one operation, or `chain`.
    pub(super) fn compile(name: &str, spec: &Tree<'static>) -> Result<Self, String> {
        let steps = match spec {
            _ if name != "chain" => {
                return Operation::compile(name, spec).map(|only| Self(vec![only]));
            }
            Tree::List(steps) if !steps.is_empty() => steps,
            _ => return Err("a chain must be an array of operations".to_owned()),
        };
        let compile = |(step, number): (&Tree<'static>, usize)| {
            let name = step
                .get("operation")
                .and_then(Tree::as_text)
                .ok_or_else(|| format!("step {number} names no operation"))?;
            let operation = Operation::compile(name, step.get("spec").unwrap_or(&Tree::Null));
            operation.map_err(|fault| format!("step {number}, '{name}': {fault}"))
        };
        steps.iter().zip(1..).map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn apply<'a>(&'a self, input: Json<'a>) -> Result<Json<'a>, ProcessError> {
        let (mut tree, budget) = (Tree::from(input), Budget::default());
        for operation in &self.0 {
            match operation {
                Operation::Shift(shift) => {
                    budget.restart();
                    tree = shift.apply(&tree, &budget)?;
                }
                Operation::Default(defaults) => defaults.apply(&mut tree, true, &budget)?,
                Operation::Remove(removal) => removal.apply(&mut tree, &budget)?,
                Operation::Cardinality(cardinality) => cardinality.apply(&mut tree, &budget)?,
                Operation::Sort => simple::sort(&mut tree),
                Operation::Modify(modify) => modify.apply(&mut tree, &budget)?,
            }
            tree.check_depth(0)?;
        }
        Ok(tree.into())
    }
}
