#![doc = include_str!("../README.md")]

mod arguments;
mod cursor;
mod date;
mod environment;
mod error;
mod escapes;
mod functions;
#[cfg(test)]
mod fuzz;
mod java;
mod json;
mod limits;
mod multiple;
mod parameters;
mod parser;
mod regex;
mod scope;
mod template;
mod tree;
mod value;

pub use date::{DateError, DatePattern, Zone};
pub use environment::is_node_credential;
pub use error::{CompileCause, CompileError, EvaluationError};
pub use json::{Json, JsonChange, JsonError, JsonPath};
pub use limits::{MAX_LENGTH, MAX_NESTING, MAX_RESULT};
pub use parameters::{
    ParameterValue, Parameters, Variables, parameter_references, substitute_parameters,
};
pub use regex::{JavaMatch, JavaRegex, RegexError};
pub use stoplog_api::{Lookup, Subject as Context};
pub use template::Template;
