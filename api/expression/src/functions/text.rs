//! Cutting, joining and padding text.

use std::borrow::Cow;

use foldhash::HashSet;

use super::Kind::{Any, Boolean, Number, Text};
use super::{Function, edit, function, on_text, on_text_or};
use crate::arguments::Arguments;
use crate::error::{Failure, Outcome};
use crate::java;
use crate::limits::check_size;
use crate::value::Value;

pub(super) const ALL: &[Function] = &[
    function(Any, "toString", &[], Text, |it, _| Ok(it.into_text().into())),
    function(Text, "toUpper", &[], Text, |it, _| {
        recase(it, u8::is_ascii_lowercase, str::make_ascii_uppercase, str::to_uppercase)
    }),
    function(Text, "toLower", &[], Text, |it, _| {
        recase(it, u8::is_ascii_uppercase, str::make_ascii_lowercase, str::to_lowercase)
    }),
    function(Text, "trim", &[], Text, |it, _| {
        on_text(it, |text| edit(text, |text| Ok(java::trim(text).into())))
    }),
    function(Text, "length", &[], Number, |it, _| {
        on_text_or(it, 0, |text| Ok(java::length(&text) as i64))
    }),
    function(Text, "substring", &[Number, Number], Text, substring).optional(1),
    function(Text, "substringBefore", &[Text], Text, |it, args| {
        cut(it, args, |text, mark| Some(text.split_once(mark).filter(|_| !mark.is_empty())?.0))
    }),
    function(Text, "substringBeforeLast", &[Text], Text, |it, args| {
        cut(it, args, |text, mark| Some(text.rsplit_once(mark)?.0))
    }),
    function(Text, "substringAfter", &[Text], Text, |it, args| {
        cut(it, args, |text, mark| Some(text.split_once(mark)?.1))
    }),
    function(Text, "substringAfterLast", &[Text], Text, |it, args| {
        cut(it, args, |text, mark| Some(text.rsplit_once(mark).filter(|_| !mark.is_empty())?.1))
    }),
    function(Text, "append", &[Text], Text, |it, args| concatenate(it, args.value(0)?)),
    function(Text, "prepend", &[Text], Text, |it, args| concatenate(args.value(0)?, it)),
    function(Text, "padLeft", &[Number, Text], Text, |it, args| pad(it, args, true)).optional(1),
    function(Text, "padRight", &[Number, Text], Text, |it, args| pad(it, args, false)).optional(1),
    function(Text, "repeat", &[Number, Number], Text, repeat).optional(1),
    function(Text, "getDelimitedField", &[Number, Text, Text, Text, Boolean], Text, field)
        .optional(4),
    function(Text, "unique", &[Text], Text, |it, args| {
        edit_list(it, args, |list, delimiter| {
            let mut seen = HashSet::default();
            join(list.split(delimiter).filter(|item| seen.insert(*item)), delimiter).into()
        })
    }),
    function(Text, "compactDelimitedList", &[Text], Text, |it, args| {
        edit_list(it, args, |list, delimiter| {
            join(list.split(delimiter).filter(|item| !item.is_empty()), delimiter).into()
        })
    }),
    function(Text, "trimDelimitedList", &[Text], Text, |it, args| {
        edit_list(it, args, |list, delimiter| {
            let list = list.trim_start_matches(delimiter);
            let empty_items = list
                .split(delimiter)
                .fold(0, |run, item| if item.is_empty() { run + 1 } else { 0 });
            list[..list.len().saturating_sub(empty_items * delimiter.len())].into()
        })
    }),
];

fn recase<'a>(
    subject: Value<'a>,
    would_change: impl Fn(&u8) -> bool,
    ascii: fn(&mut str),
    unicode: fn(&str) -> String,
) -> Outcome<Value<'a>> {
    on_text(subject, |mut text| {
        if !text.is_ascii() {
            text = unicode(&text).into();
        } else if text.as_bytes().iter().any(would_change) {
            ascii(text.to_mut());
        }
        Ok(text)
    })
}

fn substring<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    on_text_or(subject, "", |text| {
        let offset = |units: i64| java::offset(&text, units.try_into().ok()?);
        let start = offset(args.required_whole(0)?);
        let end = if args.len() > 1 { offset(args.required_whole(1)?) } else { Some(text.len()) };
        let range = start.zip(end).map_or(0..0, |(start, end)| start..end);
        edit(text, |text| Ok(text.get(range).unwrap_or_default().into()))
    })
}

/// Keeps one side of a mark, or everything if the mark is not there.
fn cut<'a>(
    subject: Value<'a>,
    args: Arguments<'a, '_>,
    side: for<'t> fn(&'t str, &str) -> Option<&'t str>,
) -> Outcome<Value<'a>> {
    on_text_or(subject, "", |text| {
        let Some(mark) = args.text(0)? else { return Ok(text) };
        edit(text, |text| Ok(side(text, &mark).unwrap_or(text).into()))
    })
}

fn concatenate<'a>(first: Value<'a>, second: Value<'a>) -> Outcome<Value<'a>> {
    let size = first.size_hint() + second.size_hint();
    check_size(size)?;
    let mut text = match first {
        Value::Text(Cow::Owned(text)) => text,
        first => {
            let mut text = String::with_capacity(size);
            first.write(&mut text);
            text
        }
    };
    second.write(&mut text);
    Ok(text.into())
}

fn pad<'a>(subject: Value<'a>, args: Arguments<'a, '_>, at_start: bool) -> Outcome<Value<'a>> {
    on_text(subject, |text| {
        // NiFi leaves the text alone when the width is beyond Java's `int`.
        let width = args.whole(0)?.and_then(|width| i32::try_from(width).ok()).unwrap_or(0);
        let missing = usize::try_from(width).unwrap_or(0).saturating_sub(java::length(&text));
        if missing == 0 {
            return Ok(text);
        }
        let filler = args.text(1)?.filter(|filler| !filler.is_empty()).unwrap_or("_".into());
        let filler_length = java::length(&filler);
        let part = &filler[..java::offset(&filler, missing % filler_length).unwrap_or(0)];
        let copies = missing / filler_length;
        let size = copies.saturating_mul(filler.len()).saturating_add(part.len() + text.len());
        check_size(size)?;
        let (before, after) = if at_start { ("", &*text) } else { (&*text, "") };
        let mut padded = String::with_capacity(size);
        padded.push_str(before);
        padded.extend(std::iter::repeat_n(&*filler, copies).chain([part, after]));
        Ok(padded.into())
    })
}

fn repeat<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    on_text_or(subject, "", |text| {
        let fewest = args.required_whole(0)?;
        let most = if args.len() > 1 { args.required_whole(1)? } else { fewest };
        if fewest < 1 {
            return Err(Failure::new("the number of repeats must be at least 1"));
        } else if fewest > most {
            return Err(Failure::new("the minimum is greater than the maximum"));
        }
        let times = usize::try_from(fastrand::i64(fewest..=most)).unwrap_or(usize::MAX);
        check_size(text.len().saturating_mul(times))?;
        Ok(text.repeat(times))
    })
}

fn field<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    let Some(line) = subject.into_text().filter(|line| !line.is_empty()) else {
        return Ok("".into());
    };
    let Ok(skipped) = usize::try_from(args.required_whole(0)?.saturating_sub(1)) else {
        return Ok("".into());
    };
    let character = |index: usize, default: char| -> Outcome<char> {
        let not_one =
            |_| Failure::new(format_args!("argument {} must be one character", index + 1));
        if index < args.len() {
            args.required_text(index)?.parse().map_err(not_one)
        } else {
            Ok(default)
        }
    };
    let (delimiter, quote, escape) = (character(1, ',')?, character(2, '"')?, character(3, '\\')?);
    if delimiter == quote || quote == escape || escape == delimiter {
        return Err(Failure::new("the delimiter, the quote and the escape character must differ"));
    }
    let (mut quoted, mut escaped) = (false, false);
    let is_delimiter = |next: char| {
        let is_active = !std::mem::take(&mut escaped);
        escaped = is_active && next == escape;
        quoted ^= is_active && next == quote;
        is_active && next == delimiter && !quoted
    };
    let field = edit(line, |line| Ok(line.split(is_delimiter).nth(skipped).unwrap_or("").into()))?;
    if args.value(4)?.boolean() != Some(true) || !field.contains([quote, escape]) {
        return Ok(field.into());
    }
    let (mut stripped, mut escaped) = (field.into_owned(), false);
    stripped.retain(|next| {
        let is_active = !std::mem::take(&mut escaped);
        escaped = is_active && next == escape;
        next != escape && !(is_active && next == quote)
    });
    Ok(stripped.into())
}

fn edit_list<'a>(
    subject: Value<'a>,
    args: Arguments<'a, '_>,
    change: for<'t> fn(&'t str, &str) -> Cow<'t, str>,
) -> Outcome<Value<'a>> {
    on_text_or(subject, "", |list| match args.text(0)?.filter(|it| !it.is_empty()) {
        Some(delimiter) => edit(list, |list| Ok(change(list, &delimiter))),
        None => Ok(list),
    })
}

fn join<'t>(mut items: impl Iterator<Item = &'t str>, delimiter: &str) -> String {
    let first = items.next().unwrap_or_default().to_owned();
    items.fold(first, |joined, item| joined + delimiter + item)
}
