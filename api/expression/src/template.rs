//! A compiled property value.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::Arc;

use stoplog_api::{FlowFile, ProcessError, PropertyValue, Subject as Context, ValuePart};

use crate::error::{CompileError, EvaluationError, Outcome};
use crate::limits::{MAX_WORK, check_size};
use crate::parameters::{ParameterValue, Parameters, Variables};
use crate::parser::{self, Compilation};
use crate::scope::Scope;
use crate::tree::Node;

/// A property value: text with any number of `${…}` expressions, compiled. Clones share it.
#[derive(Clone)]
pub struct Template {
    root: Arc<Node>,
    variables: Variables,
}

impl Template {
    /// Compiles a value without parameters: outside an expression, `#{…}` is plain text.
    pub fn compile(text: &str) -> Result<Self, CompileError> {
        let root = parser::parse(text, &Compilation::new(None), 0)?;
        Ok(Self { root: root.into(), variables: Variables::new() })
    }

    /// Compiles a value and fills in its `#{parameters}`.
    ///
    /// Outside an expression, a parameter's value may itself hold expressions. Inside one it is
    /// text, and must not be sensitive.
    pub fn compile_with(text: &str, parameters: &dyn Parameters) -> Result<Self, CompileError> {
        let root = parser::parse(text, &Compilation::new(Some(parameters)), 0)?;
        Ok(Self { root: root.into(), variables: parameters.variables() })
    }

    /// The parameters that a value refers to, inside and outside its expressions, in order and
    /// with repeats. The list stops where the value is not valid.
    pub fn parameter_references(text: &str) -> Vec<String> {
        struct Recorder(RefCell<Vec<String>>);
        impl Parameters for Recorder {
            fn get(&self, name: &str) -> Option<ParameterValue<'_>> {
                self.0.borrow_mut().push(name.into());
                Some(ParameterValue { value: None, sensitive: false })
            }
        }
        let recorder = Recorder(RefCell::default());
        if text.contains("#{") {
            _ = Self::compile_with(text, &recorder);
        }
        recorder.0.into_inner()
    }

    /// The value, if it is the same for every evaluation.
    pub fn constant(&self) -> Option<&str> {
        self.root.constant_text()
    }

    /// The value for one FlowFile, or for none. Null gives empty text.
    pub fn evaluate<'a>(
        &'a self,
        flowfile: Option<&'a FlowFile>,
    ) -> Result<Cow<'a, str>, EvaluationError> {
        self.evaluate_in(Context { flowfile, ..Context::default() })
    }

    /// Like [`evaluate`](Self::evaluate), with further values or with state.
    pub fn evaluate_in<'a>(
        &'a self,
        context: Context<'a>,
    ) -> Result<Cow<'a, str>, EvaluationError> {
        self.in_scope(context, |scope| self.root.text_in(scope).map(Option::unwrap_or_default))
    }

    /// This template as the value of the property `name`, which its errors will mention.
    pub fn into_property(self, name: &str) -> Arc<dyn PropertyValue> {
        match self.constant() {
            Some(text) => Arc::new(text.to_owned()),
            None => Arc::new(Property { name: name.to_owned(), template: self }),
        }
    }

    fn parts<'a>(&'a self, context: Context<'a>) -> Result<Vec<ValuePart<'a>>, EvaluationError> {
        let nodes = match &*self.root {
            Node::Concatenation(nodes) => nodes,
            only => std::slice::from_ref(only),
        };
        self.in_scope(context, |scope| {
            let mut size = 0;
            let part = |node: &'a Node| match node.constant_text() {
                Some(text) => Ok(ValuePart::Written(text)),
                None => {
                    let text = node.text_in(scope)?.unwrap_or_default();
                    size += text.len();
                    check_size(size).map(|()| ValuePart::Evaluated(text))
                }
            };
            nodes.iter().map(part).collect()
        })
    }

    #[inline]
    fn in_scope<'a, T>(
        &'a self,
        Context { flowfile, values, state }: Context<'a>,
        work: impl FnOnce(&Scope<'a, '_>) -> Outcome<T>,
    ) -> Result<T, EvaluationError> {
        let scope = Scope {
            flowfile,
            values,
            state: &|key| state?(key),
            variables: &self.variables,
            work_left: &Cell::new(MAX_WORK),
            depth: 0,
        };
        work(&scope).map_err(|failure| *failure.0)
    }
}

struct Property {
    name: String,
    template: Template,
}

impl PropertyValue for Property {
    fn constant(&self) -> Option<&str> {
        None
    }

    fn evaluate_in<'a>(&'a self, subject: Context<'a>) -> Result<Cow<'a, str>, ProcessError> {
        self.template.evaluate_in(subject).map_err(|cause| cause.in_property(&self.name))
    }

    fn parts<'a>(&'a self, subject: Context<'a>) -> Result<Vec<ValuePart<'a>>, ProcessError> {
        self.template.parts(subject).map_err(|cause| cause.in_property(&self.name))
    }
}

/// Shows none of the text, which may be a password.
impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_constant = self.constant().is_some();
        f.debug_struct("Template").field("is_constant", &is_constant).finish_non_exhaustive()
    }
}
