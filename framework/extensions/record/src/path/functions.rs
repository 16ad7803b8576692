//! RecordPath's functions.

use std::borrow::Cow;

use smallvec::SmallVec;
use stoplog_expression::{DatePattern, JavaRegex, MAX_RESULT, Zone};

use super::{RecordPath, Scope};
use crate::error::Quoted;
use crate::{DataType, Formats, Text, Value};

type Body = fn(&Call<'_>) -> Result<Value, String>;

/// Name, least and most arguments, and what it does with a first argument that is not null.
const FUNCTIONS: &[(&str, usize, usize, Body)] = &[
    ("contains", 2, 2, |it| it.test(|text, part| text.contains(part))),
    ("startsWith", 2, 2, |it| it.test(|text, part| text.starts_with(part))),
    ("endsWith", 2, 2, |it| it.test(|text, part| text.ends_with(part))),
    ("containsRegex", 2, 2, |it| truth(it.regex()?.is_found(&it.text(0)?))),
    ("matchesRegex", 2, 2, |it| truth(it.regex()?.matches(&it.text(0)?))),
    ("isEmpty", 1, 1, |it| Ok(Value::Boolean(it.text(0)?.is_empty()))),
    ("isBlank", 1, 1, |it| Ok(Value::Boolean(it.text(0)?.trim().is_empty()))),
    ("not", 1, 1, |it| Ok(Value::Boolean(*it.values[0] != Value::Boolean(true)))),
    ("substring", 3, 3, substring),
    ("substringBefore", 2, 2, |it| it.cut(|text, at| Some(text.split_once(at)?.0))),
    ("substringBeforeLast", 2, 2, |it| it.cut(|text, at| Some(text.rsplit_once(at)?.0))),
    ("substringAfter", 2, 2, |it| it.cut(|text, at| Some(text.split_once(at)?.1))),
    ("substringAfterLast", 2, 2, |it| it.cut(|text, at| Some(text.rsplit_once(at)?.1))),
    ("replace", 3, 3, replace),
    ("replaceRegex", 3, 3, |it| {
        let (text, with) = (it.text(0)?, it.text(2)?);
        string(it.regex()?.replace_all(&text, &with).map_err(|cause| cause.to_string())?)
    }),
    ("trim", 1, 1, |it| string(it.text(0)?.trim())),
    ("toUpperCase", 1, 1, |it| string(it.text(0)?.to_uppercase())),
    ("toLowerCase", 1, 1, |it| string(it.text(0)?.to_lowercase())),
    ("padLeft", 2, 3, |it| string(it.padding()? + &it.text(0)?)),
    ("padRight", 2, 3, |it| string(it.text(0)? + &it.padding()?)),
    ("concat", 1, usize::MAX, |it| it.join("", 0)),
    ("join", 2, usize::MAX, |it| it.join(&it.text(0)?, 1)),
    ("coalesce", 1, usize::MAX, |it| {
        Ok(it
            .values
            .iter()
            .find(|value| !value.is_null())
            .map_or(Value::Null, |it| Value::clone(it)))
    }),
    ("arrayOf", 1, usize::MAX, |it| {
        Ok(Value::Array(it.values.iter().map(|it| Value::clone(it)).collect()))
    }),
    ("toDate", 2, 3, |it| match &*it.values[0] {
        Value::String(text) => {
            Formats::read_time(&*it.pattern()?, text, &it.zone()?).map(Value::Timestamp)
        }
        other => Ok(other.clone()),
    }),
    ("format", 2, 3, format),
    ("toString", 2, 2, |it| it.utf8().and_then(|()| string(it.text(0)?))),
    ("toBytes", 2, 2, |it| {
        it.utf8().and_then(|()| Ok(Value::Bytes(it.text(0)?.as_bytes().into())))
    }),
    ("escapeJson", 1, 1, |it| string(crate::json::to_text(&it.values[0], Formats::NONE)?)),
    ("unescapeJson", 1, 1, |it| crate::json::from_text(&it.text(0)?)),
    ("fieldName", 1, 1, |it| string(it.name)),
    ("count", 1, 1, |it| Ok(Value::Integer(it.count as i64))),
];

/// Those that have an answer for null. The others give null, which no filter accepts.
const TAKE_NULL: [&str; 9] =
    ["isEmpty", "isBlank", "not", "concat", "coalesce", "arrayOf", "fieldName", "count", "join"];

pub(crate) struct Function {
    name: &'static str,
    body: Body,
    takes_null: bool,
    /// Its second argument, compiled, if that is a literal.
    regex: Option<JavaRegex>,
    pattern: Option<DatePattern>,
}

impl Function {
    pub(super) fn new(name: &str, arguments: &[RecordPath]) -> Result<Self, String> {
        let known = FUNCTIONS.iter().find(|(known, ..)| *known == name);
        let &(name, least, most, body) =
            known.ok_or_else(|| format!("the function {} is not supported", Quoted(name)))?;
        if !(least..=most).contains(&arguments.len()) {
            return Err(format!("{name} is not supported with {} arguments", arguments.len()));
        }
        let literal = |is_wanted: bool| match arguments.get(1) {
            Some(RecordPath::Literal(Value::String(text))) if is_wanted => Some(text),
            _ => None,
        };
        Ok(Self {
            name,
            body,
            takes_null: TAKE_NULL.contains(&name),
            regex: literal(name.ends_with("Regex")).map(|it| compile(it)).transpose()?,
            pattern: literal(["toDate", "format"].contains(&name))
                .map(|it| compile(it))
                .transpose()?,
        })
    }

    pub(super) fn call<'a, 'p: 'a>(
        &self,
        scope: Scope<'a, 'p>,
        arguments: &'p [RecordPath],
    ) -> Result<Value, String> {
        let values = arguments.iter().map(|it| scope.value(it)).collect::<Result<_, _>>()?;
        let mut call = Call { function: self, values, name: "", count: 0 };
        if call.values[0].is_null() && !self.takes_null {
            return Ok(Value::Null);
        } else if matches!(self.name, "fieldName" | "count") {
            let selected = scope.select(&arguments[0])?;
            call.name = selected.first().map_or("", |first| scope.name(first));
            call.count = selected.iter().filter(|it| it.absent.is_none()).count();
        }
        (self.body)(&call).map_err(|cause| format!("{}: {cause}", self.name))
    }
}

fn compile<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|cause| format!("{}: {cause}", Quoted(text)))
}

fn truth(verdict: Result<bool, impl ToString>) -> Result<Value, String> {
    verdict.map(Value::Boolean).map_err(|cause| cause.to_string())
}

fn string(text: impl Into<Text>) -> Result<Value, String> {
    Ok(Value::String(text.into()))
}

fn check_size(size: usize) -> Result<(), String> {
    if size > MAX_RESULT { Err(format!("the result is over {MAX_RESULT} bytes")) } else { Ok(()) }
}

struct Call<'a> {
    function: &'a Function,
    values: SmallVec<[Cow<'a, Value>; 3]>,
    /// The name and the number of what the first argument selects.
    name: &'a str,
    count: usize,
}

impl Call<'_> {
    fn text(&self, argument: usize) -> Result<Text, String> {
        self.values.get(argument).map_or(Ok(Text::default()), |it| Formats::NONE.text(it))
    }

    fn whole(&self, argument: usize) -> Result<i64, String> {
        compile(&self.text(argument)?)
    }

    fn regex(&self) -> Result<Cow<'_, JavaRegex>, String> {
        let varying = || compile(&self.text(1)?).map(Cow::Owned);
        self.function.regex.as_ref().map_or_else(varying, |it| Ok(Cow::Borrowed(it)))
    }

    fn pattern(&self) -> Result<Cow<'_, DatePattern>, String> {
        let varying = || compile(&self.text(1)?).map(Cow::Owned);
        self.function.pattern.as_ref().map_or_else(varying, |it| Ok(Cow::Borrowed(it)))
    }

    fn zone(&self) -> Result<Zone, String> {
        if self.values.len() > 2 { compile(&self.text(2)?) } else { Ok(Zone::system().clone()) }
    }

    fn utf8(&self) -> Result<(), String> {
        let is_utf8 = self.text(1)?.eq_ignore_ascii_case("UTF-8");
        if is_utf8 { Ok(()) } else { Err("only UTF-8 is supported".to_owned()) }
    }

    fn test(&self, test: impl Fn(&str, &str) -> bool) -> Result<Value, String> {
        Ok(Value::Boolean(test(&self.text(0)?, &self.text(1)?)))
    }

    /// A text without the mark stays whole.
    fn cut(&self, cut: impl for<'t> Fn(&'t str, &str) -> Option<&'t str>) -> Result<Value, String> {
        let (text, mark) = (self.text(0)?, self.text(1)?);
        string(cut(&text, &mark).filter(|_| !mark.is_empty()).unwrap_or(&text))
    }

    fn padding(&self) -> Result<Text, String> {
        let length = usize::try_from(self.whole(1)?).unwrap_or(0);
        check_size(length)?;
        let (pad, missing) = (self.text(2)?, length.saturating_sub(self.text(0)?.chars().count()));
        Ok(if pad.is_empty() { "_" } else { &pad }.chars().cycle().take(missing).collect())
    }

    fn join(&self, separator: &str, first: usize) -> Result<Value, String> {
        let items = self.values[first..].iter().flat_map(|value| match &**value {
            Value::Array(items) => items.as_slice(),
            other => std::slice::from_ref(other),
        });
        let mut joined = Text::default();
        for (index, item) in items.enumerate() {
            joined.push_str(if index > 0 { separator } else { "" });
            joined.push_str(&Formats::NONE.text(item)?);
            check_size(joined.len())?;
        }
        string(joined)
    }
}

/// A negative end counts from the text's end, where -1 keeps the last character.
fn substring(call: &Call<'_>) -> Result<Value, String> {
    let text = call.text(0)?;
    let length = text.chars().count() as i64;
    let index =
        |index: i64| if index < 0 { length + 1 + index } else { index }.clamp(0, length) as usize;
    string(text.chars().take(index(call.whole(2)?)).skip(index(call.whole(1)?)).collect::<Text>())
}

fn replace(call: &Call<'_>) -> Result<Value, String> {
    let (text, old, new) = (call.text(0)?, call.text(1)?, call.text(2)?);
    check_size(text.matches(&*old).count().saturating_mul(new.len()))?;
    string(text.replace(&*old, &new))
}

fn format(call: &Call<'_>) -> Result<Value, String> {
    let (value, zone) = match &*call.values[0] {
        number @ Value::Integer(_) => {
            let timestamp = DataType::Timestamp(Default::default());
            (Formats::NONE.convert(number.clone(), &timestamp)?, call.zone()?)
        }
        day @ (Value::Date(_) | Value::Time(_)) => (day.clone(), Zone::UTC),
        other => (other.clone(), call.zone()?),
    };
    match value {
        Value::Date(time) | Value::Time(time) | Value::Timestamp(time) => {
            Formats::write_time(&*call.pattern()?, time, &zone).map(Value::String)
        }
        other => Ok(other),
    }
}
