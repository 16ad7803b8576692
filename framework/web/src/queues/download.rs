//! Replies that carry users' content, which a browser must save and never show.

use std::io::{self, BufRead};

use axum::body::Body;
use axum::http::header::{
    CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::response::Response;
use stoplog_api::FlowFile;

use crate::error::ApiResult;
use crate::{ApiError, State};

const LONGEST_NAME: usize = 200;

pub(super) fn percent_encoded(text: &str) -> String {
    // Of what a form leaves as it is, only `*` may not stand in a header's extended value.
    let encoded: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
    encoded.replace('+', "%20").replace('*', "%2A")
}

/// RFC 6266: a plain name for old clients, and the real one. Neither can name a directory, a hidden
/// file or another parameter, or be shown back to front.
fn disposition(name: &str) -> String {
    let is_unsafe = |it: char| {
        it.is_control()
            || matches!(it, '/' | '\\' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let name = name[..name.floor_char_boundary(LONGEST_NAME)].replace(is_unsafe, "_");
    let name = Some(name.trim_start_matches(['.', ' '])).filter(|name| !name.is_empty());
    let name = name.unwrap_or("content");
    let plain = name.replace(|it: char| !it.is_ascii_alphanumeric() && !" .-".contains(it), "_");
    format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{}", percent_encoded(name))
}

pub(super) fn attachment(name: &str, size: Option<u64>, body: Body) -> ApiResult<Response> {
    let mut reply = Response::builder()
        .header(CONTENT_TYPE, "application/octet-stream")
        .header(CONTENT_DISPOSITION, disposition(name))
        .header(X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox");
    if let Some(size) = size {
        reply = reply.header(CONTENT_LENGTH, size);
    }
    reply.body(body).map_err(ApiError::internal)
}

pub(super) async fn content(
    state: &State,
    (flowfile, mut reader): (FlowFile, Box<dyn BufRead + Send>),
) -> ApiResult<Response> {
    let body = state.stream(move |_, out| io::copy(&mut reader, out).map(drop)).await?;
    let name = flowfile.attribute(FlowFile::FILENAME).unwrap_or_default();
    attachment(name, Some(flowfile.size()), body)
}
