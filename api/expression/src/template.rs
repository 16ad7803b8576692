//! A compiled property value.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::Arc;

use stoplog_api::FlowFile;

use crate::error::{CompileError, EvaluationError};
use crate::limits::MAX_WORK;
use crate::parameters::{ParameterValue, Parameters, Variables};
use crate::parser::{self, Compilation};
use crate::scope::{Context, Scope};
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
        Context { flowfile, values, state }: Context<'a>,
    ) -> Result<Cow<'a, str>, EvaluationError> {
        let scope = Scope {
            flowfile,
            values,
            state: &|key| state?(key),
            variables: &self.variables,
            work_left: &Cell::new(MAX_WORK),
            depth: 0,
        };
        self.root.text_in(&scope).map(Option::unwrap_or_default).map_err(|failure| *failure.0)
    }
}

/// Shows none of the text, which may be a password.
impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_constant = self.constant().is_some();
        f.debug_struct("Template").field("is_constant", &is_constant).finish_non_exhaustive()
    }
}
