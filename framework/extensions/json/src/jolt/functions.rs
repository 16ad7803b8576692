//! The functions of the modify operations. One that does not apply to its arguments gives nothing.

use std::collections::HashSet;

use stoplog_api::ProcessError;
use stoplog_expression::Json;
use stoplog_kit::{Compiled, Pattern};

use super::tree::{Budget, Key, Tree};

type Outcome<'a> = Result<Option<Tree<'a>>, ProcessError>;
type Arguments<'t, 'a> = [&'t Tree<'a>];
pub(super) type Function = for<'t, 'a> fn(&Arguments<'t, 'a>, &Budget) -> Outcome<'a>;

const WIDEST_PADDING: i64 = 500;

pub(super) fn named(name: &str) -> Option<Function> {
    Some(match name {
        "toLower" => |all, _| each(all, |it| Some(Tree::text(it.as_text()?.to_lowercase()))),
        "toUpper" => |all, _| each(all, |it| Some(Tree::text(it.as_text()?.to_uppercase()))),
        "trim" => |all, _| {
            each(all, |it| {
                Some(Tree::text(it.as_text()?.trim_matches(|letter| letter <= ' ').to_owned()))
            })
        },
        "toString" => |all, _| each(all, |it| Some(Tree::text(text(it)))),
        "toInteger" | "toLong" => |all, _| each(all, |it| whole(it).map(from_whole)),
        "toDouble" => |all, _| each(all, |it| decimal(it).map(from_decimal)),
        "toBoolean" => |all, _| {
            each(all, |it| {
                it.to_key()?.to_lowercase().parse().ok().map(|it| Tree::Scalar(Json::Boolean(it)))
            })
        },
        "abs" => |all, _| {
            each(all, |it| match number(it)? {
                Json::Whole(whole) => whole.checked_abs().map(from_whole),
                Json::Decimal(_) if is_long_integer(it) => Some(Tree::Scalar(Json::Huge(
                    text(it).trim_start_matches('-').to_owned().into(),
                ))),
                other => Some(from_decimal(other.decimal()?.abs())),
            })
        },
        "concat" => |all, budget| list(all).map_or(Ok(None), |items| join("", &items, budget)),
        "join" => |all, budget| {
            let all = spread(all);
            let parts =
                all.split_first().and_then(|(first, rest)| Some((first.as_text()?, list(rest)?)));
            parts.map_or(Ok(None), |(separator, items)| join(separator, &items, budget))
        },
        "split" => split,
        "substring" => |all, _| Ok(substring(&spread(all))),
        "leftPad" => |all, _| Ok(pad(&spread(all)).map(|(text, filler)| Tree::text(filler + text))),
        "rightPad" => |all, _| {
            Ok(pad(&spread(all)).map(|(text, filler)| Tree::text(text.to_owned() + &filler)))
        },
        "min" => |all, _| Ok(extreme(all, false)),
        "max" => |all, _| Ok(extreme(all, true)),
        "avg" => |all, _| {
            let numbers =
                list(all).map(|items| Vec::from_iter(items.into_iter().filter_map(decimal)));
            Ok(numbers
                .filter(|it| !it.is_empty())
                .map(|it| from_decimal(it.iter().sum::<f64>() / it.len() as f64)))
        },
        "intSum" | "longSum" => |all, _| {
            Ok(list(all)
                .and_then(|items| items.into_iter().filter_map(whole).try_fold(0, i64::checked_add))
                .map(from_whole))
        },
        "doubleSum" => |all, _| {
            Ok(list(all).map(|items| {
                from_decimal(items.into_iter().filter_map(decimal).fold(0.0, |a, b| a + b))
            }))
        },
        "intSubtract" | "longSubtract" => |all, _| {
            Ok(pair(&spread(all), whole).and_then(|(a, b)| a.checked_sub(b)).map(from_whole))
        },
        "doubleSubtract" => {
            |all, _| Ok(pair(&spread(all), decimal).map(|(a, b)| from_decimal(a - b)))
        }
        "divide" => |all, _| Ok(quotient(&spread(all)).map(from_decimal)),
        "divideAndRound" => |all, _| {
            let rounded = |(digits, rest): (&&Tree<'_>, _)| {
                let scale = 10_f64.powi(whole(digits)?.try_into().ok()?);
                Some(from_decimal((quotient(&spread(rest))? * scale).round() / scale))
            };
            Ok(spread(all).split_first().and_then(rounded))
        },
        "size" => |all, _| {
            let size = match all {
                [] | [Tree::Null] => None,
                [Tree::Scalar(_)] => all[0].as_text().map(|text| text.encode_utf16().count()),
                [only] => Some(only.len()),
                several => Some(several.len()),
            };
            Ok(size.map(|size| from_whole(size as i64)))
        },
        "squashNulls" => |all, _| Ok(gathered(all).map(|tree| squash(tree, false))),
        "recursivelySquashNulls" => |all, _| Ok(gathered(all).map(|tree| squash(tree, true))),
        "squashDuplicates" => |all, _| {
            let (mut tree, mut seen) = (gathered(all), HashSet::new());
            if let Some(Tree::List(items)) = &mut tree {
                items.retain(|item| seen.insert(Json::from(item.clone()).to_string()));
            }
            Ok(tree)
        },
        "noop" => |_, _| Ok(None),
        "isPresent" => |all, _| Ok(all.first().copied().cloned()),
        "notNull" => |all, _| Ok(all.first().copied().filter(|it| **it != Tree::Null).cloned()),
        "isNull" => |all, _| Ok(all.first().copied().filter(|it| **it == Tree::Null).cloned()),
        "firstElement" => |all, _| Ok(list(all).and_then(|items| items.first().copied().cloned())),
        "lastElement" => |all, _| Ok(list(all).and_then(|items| items.last().copied().cloned())),
        "elementAt" => |all, _| {
            let item = |(index, rest): (&&Tree<'_>, _)| {
                list(rest)?.get(usize::try_from(whole(index)?).ok()?).copied().cloned()
            };
            Ok(spread(all).split_first().and_then(item))
        },
        "toList" => |all, _| {
            Ok(match all {
                [] | [Tree::Null] => None,
                _ => Some(Tree::List(spread(all).into_iter().cloned().collect())),
            })
        },
        "sort" => |all, _| {
            Ok(list(all).map_or_else(
                || gathered(all).filter(|it| matches!(it, Tree::Scalar(_) | Tree::Map(_))),
                sorted,
            ))
        },
        _ => return None,
    })
}

/// The arguments, or the items of the only one if that is a list.
fn spread<'t, 'a>(all: &Arguments<'t, 'a>) -> Vec<&'t Tree<'a>> {
    match all {
        [Tree::List(items)] => items.iter().collect(),
        _ => all.to_vec(),
    }
}

/// Like [`spread`], for a function that wants a list that is not empty.
fn list<'t, 'a>(all: &Arguments<'t, 'a>) -> Option<Vec<&'t Tree<'a>>> {
    Some(spread(all))
        .filter(|items| !items.is_empty() && matches!(all, [Tree::List(_)] | [_, _, ..]))
}

/// The only argument, or a list of them.
fn gathered<'a>(all: &Arguments<'_, 'a>) -> Option<Tree<'a>> {
    match all {
        [] | [Tree::Null] => None,
        [only] => Some((*only).clone()),
        _ => Some(Tree::List(all.iter().copied().cloned().collect())),
    }
}

/// Converts the only argument, or each of several, of which those that do not convert stay.
fn each<'a>(
    all: &Arguments<'_, 'a>,
    convert: impl Fn(&Tree<'a>) -> Option<Tree<'a>>,
) -> Outcome<'a> {
    Ok(match (list(all), all) {
        (Some(items), _) => Some(Tree::List(
            items.into_iter().map(|it| convert(it).unwrap_or_else(|| it.clone())).collect(),
        )),
        (None, [only @ (Tree::Scalar(_) | Tree::Map(_))]) => convert(only),
        _ => None,
    })
}

fn text<'a>(tree: &Tree<'a>) -> Key<'a> {
    tree.to_key().unwrap_or_else(|| Json::from(tree.clone()).to_string().into())
}

/// A number, or text that is one.
pub(super) fn number(tree: &Tree<'_>) -> Option<Json<'static>> {
    match tree {
        Tree::Scalar(Json::Text(text) | Json::Huge(text)) => (text.parse().ok().map(Json::Whole))
            .or_else(|| text.parse().ok().filter(|it: &f64| it.is_finite()).map(Json::Decimal)),
        Tree::Scalar(number @ (Json::Whole(_) | Json::Decimal(_))) => Some(number.detached()),
        _ => None,
    }
}

/// Whether it is written as a whole number, which a double might not hold.
fn is_long_integer(tree: &Tree<'_>) -> bool {
    matches!(tree, Tree::Scalar(Json::Huge(text)) if !text.contains(['.', 'e', 'E']))
}

fn decimal(tree: &Tree<'_>) -> Option<f64> {
    number(tree)?.decimal()
}

/// Where Java would wrap around, this gives nothing.
fn whole(tree: &Tree<'_>) -> Option<i64> {
    match number(tree)? {
        Json::Whole(whole) => Some(whole),
        other => other.decimal().filter(|it| it.abs() < i64::MAX as f64).map(|it| it as i64),
    }
}

fn from_whole<'a>(whole: i64) -> Tree<'a> {
    Tree::Scalar(Json::Whole(whole))
}

fn from_decimal<'a>(decimal: f64) -> Tree<'a> {
    Tree::Scalar(Json::Decimal(decimal))
}

fn pair<T>(all: &Arguments<'_, '_>, convert: fn(&Tree<'_>) -> Option<T>) -> Option<(T, T)> {
    if let [a, b] = all { convert(a).zip(convert(b)) } else { None }
}

fn quotient(all: &Arguments<'_, '_>) -> Option<f64> {
    pair(all, decimal).filter(|(_, divisor)| *divisor != 0.0).map(|(a, b)| a / b)
}

/// Long identifiers that differ can be the same as doubles.
fn order(a: &Json<'_>, b: &Json<'_>) -> std::cmp::Ordering {
    let weigh = |number: &Json<'_>| match number {
        Json::Whole(whole) => (*whole as f64, i128::from(*whole)),
        other => (other.decimal().unwrap_or_default(), other.decimal().unwrap_or_default() as i128),
    };
    let (a, b) = (weigh(a), weigh(b));
    a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
}

fn extreme<'a>(all: &Arguments<'_, 'a>, is_greatest: bool) -> Option<Tree<'a>> {
    let numbers = spread(all).into_iter().filter_map(number);
    numbers.max_by(|a, b| if is_greatest { order(a, b) } else { order(b, a) }).map(Tree::Scalar)
}

/// Nulls and empty texts are left out.
fn join<'a>(separator: &str, items: &Arguments<'_, 'a>, budget: &Budget) -> Outcome<'a> {
    budget.make(separator.len().saturating_mul(items.len()))?;
    let texts = items
        .iter()
        .filter(|it| ***it != Tree::Null)
        .map(|it| text(it))
        .filter(|text| !text.is_empty());
    Ok(Some(Tree::text(Vec::from_iter(texts).join(separator))))
}

fn split<'a>(all: &Arguments<'_, 'a>, budget: &Budget) -> Outcome<'a> {
    static PATTERNS: std::sync::LazyLock<Compiled<Pattern>> =
        std::sync::LazyLock::new(Compiled::default);
    let all = spread(all);
    let Some(separator) = all.first().and_then(|it| it.as_text()) else { return Ok(None) };
    let Ok(pattern) = PATTERNS.get(separator, |text| Pattern::new("split", text)) else {
        return Ok(None);
    };
    let failure = std::cell::Cell::new(None);
    let result = each(&all[1..], |it| {
        let text = it.as_text()?;
        let piece = |range: Result<std::ops::Range<usize>, _>| {
            budget.make(Tree::Null.size())?;
            Ok::<_, ProcessError>(Tree::text(
                text[range.map_err(|cause| pattern.gave_up(cause))?].to_owned(),
            ))
        };
        let pieces: Result<_, _> = pattern.regex.split_ranges(text).map(piece).collect();
        pieces.map_err(|cause| failure.set(Some(cause))).ok().map(Tree::List)
    });
    failure.take().map_or(result, Err)
}

fn substring<'a>(all: &Arguments<'_, 'a>) -> Option<Tree<'a>> {
    let [text, Tree::Scalar(Json::Whole(start)), Tree::Scalar(Json::Whole(end))] = all else {
        return None;
    };
    let units: Vec<_> = text.as_text()?.encode_utf16().collect();
    let part = units
        .get(usize::try_from(*start).ok()?..usize::try_from(*end).ok()?)
        .filter(|part| !part.is_empty())?;
    String::from_utf16(part).ok().map(Tree::text)
}

/// The text, and what is to be added to it.
fn pad<'t>(all: &Arguments<'t, '_>) -> Option<(&'t str, String)> {
    let [text, Tree::Scalar(Json::Whole(width @ 1..=WIDEST_PADDING)), filler] = all else {
        return None;
    };
    let (text, filler) = (text.as_text()?, filler.as_text().filter(|it| it.chars().count() == 1)?);
    Some((text, filler.repeat((*width as usize).saturating_sub(text.chars().count()))))
}

fn squash(mut tree: Tree<'_>, is_recursive: bool) -> Tree<'_> {
    let keep = |child: &mut Tree<'_>| {
        if is_recursive {
            *child = squash(std::mem::take(child), true);
        }
        *child != Tree::Null
    };
    match &mut tree {
        Tree::List(items) => items.retain_mut(keep),
        Tree::Map(members) => members.retain(|_, member| keep(member)),
        _ => {}
    }
    tree
}

/// Only texts, or only numbers, can be sorted.
fn sorted<'a>(mut items: Vec<&Tree<'a>>) -> Option<Tree<'a>> {
    if items.iter().all(|it| it.as_text().is_some()) {
        items.sort_by_key(|it| it.as_text());
    } else if items.iter().all(|it| it.as_text().is_none() && number(it).is_some()) {
        let weight = |it: &Tree<'_>| number(it).unwrap_or(Json::Null);
        items.sort_by(|a, b| order(&weight(a), &weight(b)));
    } else {
        return None;
    }
    Some(Tree::List(items.into_iter().cloned().collect()))
}
