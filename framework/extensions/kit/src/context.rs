use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use stoplog_api::{
    ComponentContext, DataSize, FlowFile, Millis, ProcessContext, ProcessError, PropertyDescriptor,
    PropertyValue, TimePeriod,
};

/// A property's compiled value.
pub type Value = Arc<dyn PropertyValue>;

/// A processor's context, with short ways to read the properties that hold for every FlowFile.
#[derive(Clone)]
pub struct Context(pub Arc<dyn ProcessContext>);

impl Deref for Context {
    type Target = dyn ProcessContext;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Context {
    /// A property that must have a value.
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, ProcessError> {
        (&*self.0 as &dyn ComponentContext).parse_required(name)
    }

    /// A property that may be unset.
    pub fn optional<T: FromStr<Err: Display>>(
        &self,
        name: &str,
    ) -> Result<Option<T>, ProcessError> {
        (&*self.0 as &dyn ComponentContext).parse(name)
    }

    /// A property that is evaluated for each FlowFile.
    pub fn setting(&self, property: &PropertyDescriptor) -> Setting {
        let value = self.property(property.name).filter(|it| it.constant() != Some(""));
        Setting { name: property.name, value }
    }

    /// Whether a property has this value.
    pub fn is(&self, name: &str, value: &str) -> bool {
        self.property(name).is_some_and(|it| it.constant() == Some(value))
    }

    /// A size in bytes.
    pub fn bytes(&self, name: &str) -> Result<Option<u64>, ProcessError> {
        Ok(self.optional(name)?.map(DataSize::bytes))
    }

    /// A size that must be set, for something that is kept in memory.
    pub fn buffer_size(&self, name: &str) -> Result<usize, ProcessError> {
        Ok(self.get::<DataSize>(name)?.bytes().min(i32::MAX as u64) as usize)
    }

    /// A limit on a wait. To NiFi 0 means none, and here it means the property's default.
    pub fn timeout(&self, property: &PropertyDescriptor) -> Result<Duration, ProcessError> {
        let default = || property.default?.parse().ok().map(TimePeriod::millis);
        let millis = self.millis(property.name)?.filter(|millis| *millis > 0).or_else(default);
        let millis =
            millis.ok_or_else(|| ProcessError::property(property.name, "it must not be 0"));
        millis.map(Duration::from_millis)
    }

    /// A period in milliseconds.
    pub fn millis(&self, name: &str) -> Result<Option<Millis>, ProcessError> {
        Ok(self.optional(name)?.map(TimePeriod::millis))
    }
}

/// A property that may be unset or hold expressions, and whose errors name it.
#[derive(Default)]
pub struct Setting {
    name: &'static str,
    value: Option<Value>,
}

impl Setting {
    /// Whether the flow or a default gives it a value.
    pub fn is_set(&self) -> bool {
        self.value.is_some()
    }

    /// Its value for a FlowFile or for none, which is empty if it is not set.
    pub fn text<'a>(
        &'a self,
        flowfile: impl Into<Option<&'a FlowFile>>,
    ) -> Result<Cow<'a, str>, ProcessError> {
        self.value.as_ref().map_or(Ok("".into()), |it| evaluate(self.name, it, flowfile.into()))
    }

    /// Its value as a `T`.
    pub fn parse<T: FromStr<Err: Display>>(
        &self,
        flowfile: Option<&FlowFile>,
    ) -> Result<T, ProcessError> {
        let parsed = self.text(flowfile)?.trim().parse();
        parsed.map_err(|cause| ProcessError::property(self.name, cause))
    }
}

/// Evaluates a property, naming it in any error.
pub fn evaluate<'a>(
    name: &str,
    value: &'a Value,
    flowfile: Option<&'a FlowFile>,
) -> Result<Cow<'a, str>, ProcessError> {
    value.evaluate(flowfile).map_err(|cause| match cause {
        ProcessError::Property { .. } | ProcessError::OverLimit(_) => cause,
        cause => ProcessError::property(name, cause),
    })
}

/// Evaluates a property for a FlowFile, and reads the result as a number.
pub fn evaluate_as<T: FromStr>(
    name: &str,
    value: &Value,
    flowfile: &FlowFile,
) -> Result<T, ProcessError> {
    let text = value.evaluate(Some(flowfile))?;
    text.trim().parse().map_err(|_| {
        let start = &text[..text.floor_char_boundary(64)];
        ProcessError::property(
            name,
            format!("'{start}' is not a whole number in the allowed range"),
        )
    })
}
