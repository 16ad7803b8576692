//! The tokens of a YAML text, one at a time.
//!
//! serde_yaml loads a whole document before anything can be refused, which takes memory for every
//! value and time quadratic in the depth of brackets. Only its own scanner can tell exactly what
//! it is about to load, and that scanner has no safe interface.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::ControlFlow;

use unsafe_libyaml::{self as yaml, yaml_token_type_t};

use crate::diagnostics::Span;

/// Shows each token to `visit`, until it breaks, the text ends, or the text stops being YAML.
pub(super) fn scan<B>(
    text: &str,
    mut visit: impl FnMut(yaml_token_type_t, Span) -> ControlFlow<B>,
) -> Option<B> {
    let mut parser = MaybeUninit::<yaml::yaml_parser_t>::uninit();
    let mut token = MaybeUninit::<yaml::yaml_token_t>::uninit();
    let (parser, token) = (parser.as_mut_ptr(), token.as_mut_ptr());
    // SAFETY: the parser is initialized before it is used and deleted once, after its last use.
    // It points to itself and to `text`, and neither moves nor is dropped before then. A token
    // is read only after a scan has filled it in, and is deleted before the next scan.
    unsafe {
        if !yaml::yaml_parser_initialize(parser).ok {
            return None;
        }
        yaml::yaml_parser_set_encoding(parser, yaml::YAML_UTF8_ENCODING);
        yaml::yaml_parser_set_input_string(parser, text.as_ptr(), text.len() as u64);
        let mut result = None;
        while result.is_none() && yaml::yaml_parser_scan(parser, token).ok {
            let (kind, start, end) = ((*token).type_, (*token).start_mark, (*token).end_mark);
            yaml::yaml_token_delete(token);
            if kind == yaml::YAML_STREAM_END_TOKEN {
                break;
            }
            let span = Span { start: start.index as usize, end: end.index as usize };
            result = visit(kind, span).break_value();
        }
        yaml::yaml_parser_delete(parser);
        result
    }
}
