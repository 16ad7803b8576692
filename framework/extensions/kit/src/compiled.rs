use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::{ComponentContext, FlowFile, ProcessError, PropertyValue, Subject, ValuePart};
use stoplog_expression::JavaRegex;

/// What the latest texts were compiled to, for a property that can differ between FlowFiles but
/// mostly does not.
pub struct Compiled<T>(Mutex<VecDeque<(String, Arc<T>)>>);

impl<T> Default for Compiled<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Compiled<T> {
    const KEPT: usize = 4;

    /// The result of `compile`, now or from before.
    pub fn get(
        &self,
        text: &str,
        compile: impl FnOnce(&str) -> Result<T, ProcessError>,
    ) -> Result<Arc<T>, ProcessError> {
        if let Some((_, known)) = self.0.lock().iter().find(|(source, _)| source == text) {
            return Ok(Arc::clone(known));
        }
        let compiled = Arc::new(compile(text)?);
        let mut latest = self.0.lock();
        latest.truncate(Self::KEPT - 1);
        latest.push_front((text.to_owned(), Arc::clone(&compiled)));
        Ok(compiled)
    }
}

/// A property's regular expression, whose errors name the property.
pub struct Pattern {
    property: String,
    /// The expression itself.
    pub regex: JavaRegex,
}

impl Pattern {
    /// Compiles the text of a property.
    pub fn new(property: &str, text: &str) -> Result<Self, ProcessError> {
        let regex =
            JavaRegex::new(text).map_err(|cause| ProcessError::property(property, cause))?;
        Ok(Self { property: property.to_owned(), regex })
    }

    /// Compiles a property, if it is set.
    pub fn of(
        context: &dyn ComponentContext,
        property: &str,
    ) -> Result<Option<Self>, ProcessError> {
        context.parse::<String>(property)?.map(|text| Self::new(property, &text)).transpose()
    }

    /// Says what is wrong with a pattern, for a descriptor.
    pub fn check(text: &str) -> Result<(), String> {
        JavaRegex::new(text).map(drop).map_err(|cause| cause.to_string())
    }

    /// Appends a pattern that matches just this text.
    pub fn quote(text: &str, pattern: &mut String) {
        pattern.extend([r"\Q", &text.replace(r"\E", r"\E\\E\Q"), r"\E"]);
    }

    /// A property's pattern for one FlowFile, in which the result of an expression is plain text.
    pub fn source(value: &dyn PropertyValue, flowfile: &FlowFile) -> Result<String, ProcessError> {
        let mut source = String::new();
        for part in value.parts(Subject::of(flowfile))? {
            match part {
                ValuePart::Written(text) => source.push_str(text),
                ValuePart::Evaluated(text) => Self::quote(&text, &mut source),
            }
        }
        Ok(source)
    }

    /// Whether the whole text matches.
    pub fn matches(&self, text: &str) -> Result<bool, ProcessError> {
        self.regex.matches(text).map_err(|cause| self.gave_up(cause))
    }

    /// Whether any part of the text matches.
    pub fn is_found(&self, text: &str) -> Result<bool, ProcessError> {
        self.regex.is_found(text).map_err(|cause| self.gave_up(cause))
    }

    /// The error for a text on which the expression has failed, as it would again.
    pub fn gave_up(&self, cause: impl ToString) -> ProcessError {
        ProcessError::OverLimit(ProcessError::property(&self.property, cause).to_string())
    }
}
