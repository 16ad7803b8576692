//! Reading and changing JSON.

use std::borrow::Cow;

use super::Kind::{Any, Boolean, Pattern, Text};
use super::{Function, Kind, edit, function, on_text_or};
use crate::arguments::{Arguments, Prepare, erased};
use crate::error::{Failure, Outcome};
use crate::value::{Number, Value};
use crate::{Json, JsonChange, JsonError, JsonPath, java, json};

const PATH: Kind = Pattern(erased::<JsonPath>);

pub(super) const ALL: &[Function] = &[
    function(Text, "isJson", &[], Boolean, |it, _| {
        on_text_or(it, false, |text| {
            let text = java::trim(&text);
            Ok(text.starts_with(['[', '{']) && json::check(text).is_ok())
        })
    }),
    function(Text, "jsonPath", &[PATH], Text, read),
    function(Text, "jsonPathDelete", &[PATH], Text, |it, args| {
        change(it, args, JsonChange::Delete)
    }),
    function(Text, "jsonPathSet", &[PATH, Any], Text, |it, args| {
        change(it, args, JsonChange::Set(argument(args, 1)?))
    }),
    function(Text, "jsonPathAdd", &[PATH, Any], Text, |it, args| {
        change(it, args, JsonChange::Add(argument(args, 1)?))
    }),
    function(Text, "jsonPathPut", &[PATH, Text, Text], Text, |it, args| {
        // Unlike the other two, NiFi's always writes text.
        let value = args.text(2)?.map_or(Json::Null, Json::Text);
        change(it, args, JsonChange::Put(args.required_text(1)?, value))
    }),
];

impl Prepare for JsonPath {
    fn prepare(text: &str) -> Result<Self, String> {
        Self::new(text).map_err(|error| error.to_string())
    }

    fn estimated_size(&self) -> usize {
        self.cost
    }
}

impl From<JsonError> for Failure {
    fn from(error: JsonError) -> Self {
        Self::new(error)
    }
}

fn document(subject: Value<'_>) -> Outcome<Cow<'_, str>> {
    let text = subject.into_text().filter(|text| !text.is_empty());
    text.ok_or_else(|| Failure::new("the subject is empty, not JSON"))
}

fn read<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    let path = args.required::<JsonPath>(0)?;
    let selected = edit(document(subject)?, |text| {
        Ok(path.select(&Json::parse(text)?)?.map(|value| value.to_attribute()).unwrap_or_default())
    });
    selected.map(Value::from)
}

fn change<'a>(
    subject: Value<'a>,
    args: Arguments<'a, '_>,
    change: JsonChange<'_>,
) -> Outcome<Value<'a>> {
    let text = document(subject)?;
    let mut document = Json::parse(&text)?;
    match args.required::<JsonPath>(0)?.change(&mut document, &change) {
        // NiFi gives empty text where a change has no fitting target.
        Err(JsonError::WrongType(_)) => Ok("".into()),
        Ok(0) if matches!(change, JsonChange::Put(..)) => Ok("".into()),
        Ok(_) => Ok(document.text().into()),
        Err(error) => Err(error.into()),
    }
}

fn argument<'a>(args: Arguments<'a, '_>, index: usize) -> Outcome<Json<'a>> {
    Ok(match args.value(index)? {
        Value::Boolean(truth) => Json::Boolean(truth),
        // FlowFile properties are held as numbers, but are text to the language.
        Value::Number(number) if args.kind(index) == Kind::Number => match number {
            Number::Whole(whole) => Json::Whole(whole),
            Number::Decimal(decimal) => Json::Decimal(decimal),
        },
        other => other.into_text().map_or(Json::Null, Json::Text),
    })
}
