//! Finding text and replacing it, literally or by regular expression.

use std::borrow::Cow;

use super::Kind::{Boolean, Number, Pattern, Text};
use super::logic::test_text;
use super::{Function, REGEX, edit, function, on_text, on_text_or};
use crate::arguments::{Arguments, Prepare, erased};
use crate::error::{EvaluationError, Excerpt, Failure, Outcome};
use crate::limits::{MAX_PATTERN_MEMORY, MAX_RESULT, push};
use crate::value::Value;
use crate::{CompileCause, JavaRegex, RegexError, java};

pub(super) const ALL: &[Function] = &[
    function(Text, "startsWith", &[Text], Boolean, |it, args| {
        test_text(it, args, |text, start| text.starts_with(start))
    }),
    function(Text, "endsWith", &[Text], Boolean, |it, args| {
        test_text(it, args, |text, end| text.ends_with(end))
    }),
    function(Text, "contains", &[Text], Boolean, |it, args| {
        test_text(it, args, |text, part| text.contains(part))
    }),
    function(Text, "in", &[Text], Boolean, is_in).repeating(),
    function(Text, "find", &[REGEX], Boolean, |it, args| test(it, args, JavaRegex::is_found)),
    function(Text, "matches", &[REGEX], Boolean, |it, args| test(it, args, JavaRegex::matches)),
    function(Text, "indexOf", &[Text], Number, |it, args| index(it, args, |a, b| a.find(b))),
    function(Text, "lastIndexOf", &[Text], Number, |it, args| index(it, args, |a, b| a.rfind(b))),
    function(Text, "replace", &[Text, Text], Text, replace),
    function(Text, "replaceFirst", &[REGEX, Text], Text, |it, args| replace_matches(it, args, 1)),
    function(Text, "replaceAll", &[REGEX, Text], Text, |it, args| {
        replace_matches(it, args, usize::MAX)
    }),
    function(Text, "replaceByPattern", &[Pattern(erased::<Mappings>)], Text, replace_by_pattern),
];

impl From<RegexError> for Failure {
    fn from(error: RegexError) -> Self {
        match error {
            RegexError::TooLarge(_) => EvaluationError::TooLarge.into(),
            other => Self::new(other),
        }
    }
}

fn is_in<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    on_text_or(subject, false, |text| {
        for index in 0..args.len() {
            if args.text(index)?.is_some_and(|candidate| candidate == text) {
                return Ok(true);
            }
        }
        Ok(false)
    })
}

fn test<'a>(
    subject: Value<'a>,
    args: Arguments<'a, '_>,
    test: fn(&JavaRegex, &str) -> Result<bool, RegexError>,
) -> Outcome<Value<'a>> {
    on_text_or(subject, false, |text| {
        Ok(args.prepared(0)?.map_or(Ok(false), |regex| test(&regex, &text))?)
    })
}

fn index<'a>(
    subject: Value<'a>,
    args: Arguments<'a, '_>,
    find: fn(&str, &str) -> Option<usize>,
) -> Outcome<Value<'a>> {
    on_text_or(subject, -1, |text| {
        let offset = find(&text, &args.required_text(0)?);
        Ok(offset.map_or(-1, |offset| java::length(&text[..offset]) as i64))
    })
}

fn replace<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    on_text(subject, |text| {
        let (search, replacement) = (args.required_text(0)?, args.required_text(1)?);
        if !text.contains(&*search) {
            return Ok(text);
        }
        let mut result = String::with_capacity(text.len() + replacement.len());
        for (index, kept) in text.split(&*search).enumerate() {
            push(&mut result, if index == 0 { "" } else { &replacement })?;
            push(&mut result, kept)?;
        }
        Ok(result.into())
    })
}

fn replace_matches<'a>(
    subject: Value<'a>,
    args: Arguments<'a, '_>,
    most: usize,
) -> Outcome<Value<'a>> {
    on_text(subject, |text| {
        let regex = args.required::<JavaRegex>(0)?;
        match args.text(1)? {
            Some(with) => edit(text, |text| Ok(regex.replace(text, &with, most, MAX_RESULT)?)),
            // As in Java, a replacement that is never used may be missing.
            None if regex.is_found(&text)? => args.required_text(1),
            None => Ok(text),
        }
    })
}

/// `pattern:replacement` pairs, separated by commas.
struct Mappings(Vec<(JavaRegex, String)>);

impl Prepare for Mappings {
    fn estimated_size(&self) -> usize {
        self.0.iter().map(|(pattern, _)| pattern.estimated_size()).sum()
    }

    fn prepare(text: &str) -> Result<Self, String> {
        let (mut mappings, mut size) = (Vec::new(), 0);
        for mapping in text.split(',').map(java::trim).filter(|mapping| !mapping.is_empty()) {
            let mut fields = mapping.split(':');
            let Some((pattern, replacement)) = fields.next().zip(fields.next()) else {
                return Err(format!("{} is not pattern:replacement", Excerpt(mapping)));
            };
            if java::is_blank(pattern) || java::is_blank(replacement) {
                continue;
            }
            let pattern = JavaRegex::prepare(pattern)?;
            size += pattern.estimated_size();
            if size > MAX_PATTERN_MEMORY {
                return Err(CompileCause::PatternsTooLarge.to_string());
            }
            mappings.push((pattern, replacement.into()));
        }
        Ok(Self(mappings))
    }
}

fn replace_by_pattern<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    on_text(subject, |text| {
        for (pattern, replacement) in args.prepared::<Mappings>(0)?.iter().flat_map(|it| &it.0) {
            if pattern.matches(&text)? {
                return Ok(Cow::Owned(replacement.clone()));
            }
        }
        Ok(text)
    })
}
