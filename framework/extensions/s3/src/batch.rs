//! Working on several FlowFiles at once, and what their attributes then say.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use stoplog_api::{FlowFile, ProcessError, ProcessSession};
use stoplog_kit::{Context, REASON_ATTRIBUTE, is_input_fault, reject};

use crate::client::{Response, text};
use crate::fault::Fault;

/// The most requests that one task has under way.
pub(crate) const REQUESTS: usize = 8;
pub(crate) const BATCH_FILES: usize = 128;
/// A batch takes on no more objects once it has this much, as none moves on before the last.
pub(crate) const BATCH_BYTES: u64 = 64 << 20;
const ERROR_ATTRIBUTES: [&str; 3] = ["s3.statusCode", "s3.errorCode", "s3.errorMessage"];

/// A session that the threads of a batch take turns to use.
pub(crate) type Shared<'a> = Mutex<&'a mut dyn ProcessSession>;
pub(crate) type Attributes = Vec<(String, String)>;

/// Begins the work for each number in turn, until a result `ends` that. Those that were not begun
/// have no result.
pub(crate) fn concurrently<T: Send>(
    count: usize,
    work: impl Fn(usize) -> T + Sync,
    ends: impl Fn(&T) -> bool + Sync,
) -> Vec<Option<T>> {
    let results = Mutex::new(Vec::from_iter((0..count).map(|_| None)));
    let (next, has_ended) = (AtomicUsize::new(0), AtomicBool::new(false));
    let worker = || {
        while !has_ended.load(Relaxed)
            && let number = next.fetch_add(1, Relaxed)
            && number < count
        {
            let result = work(number);
            has_ended.fetch_or(ends(&result), Relaxed);
            results.lock()[number] = Some(result);
        }
    };
    std::thread::scope(|scope| {
        // If there can be no more threads, those that there are do it all.
        for _ in 1..count.min(REQUESTS) {
            let _ = std::thread::Builder::new().name("s3".to_owned()).spawn_scoped(scope, worker);
        }
        worker();
    });
    results.into_inner()
}

/// Whether no further FlowFile should be begun after this.
pub(crate) fn ends_batch<T>(outcome: &Result<T, Fault>) -> bool {
    outcome.as_ref().is_err_and(|fault| match fault {
        Fault::Node(cause) => !is_input_fault(cause),
        fault => fault.is_of_the_server(),
    })
}

/// Sets attributes, and removes those of an earlier failure.
pub(crate) fn succeed(
    session: &mut dyn ProcessSession,
    flowfile: &mut FlowFile,
    attributes: &Attributes,
) -> Result<(), ProcessError> {
    let stale = ERROR_ATTRIBUTES.into_iter().chain([REASON_ATTRIBUTE]).map(|name| (name, None));
    let changes: Vec<_> =
        stale.chain(attributes.iter().map(|(name, value)| (&**name, Some(&**value)))).collect();
    session.change_attributes(flowfile, &changes)
}

pub(crate) fn fail(
    context: &Context,
    session: &mut dyn ProcessSession,
    mut flowfile: FlowFile,
    fault: Fault,
) -> Result<(), ProcessError> {
    let values = match fault {
        Fault::Node(cause) if !is_input_fault(&cause) => return Err(cause),
        Fault::Refused { status, ref code, ref message } => {
            [status.to_string(), code.clone(), context.redact(message)].map(Some)
        }
        _ => Default::default(),
    };
    let changes: Vec<_> =
        ERROR_ATTRIBUTES.into_iter().zip(values.iter().map(Option::as_deref)).collect();
    session.change_attributes(&mut flowfile, &changes)?;
    if fault.is_of_the_server() {
        context.yield_now();
    }
    session.penalize(&mut flowfile);
    reject(&**context, session, flowfile, &fault)
}

pub(crate) fn add(attributes: &mut Attributes, name: &str, value: Option<&str>) {
    attributes.extend(value.map(|value| (name.to_owned(), value.to_owned())));
}

/// What the headers say of an object that was read or written.
pub(crate) fn describe(response: &Response<'_>, attributes: &mut Attributes) {
    add(attributes, "s3.etag", response.header("etag").map(|it| it.trim_matches('"')));
    add(attributes, "s3.version", response.header("x-amz-version-id"));
    add(attributes, "s3.sseAlgorithm", response.header("x-amz-server-side-encryption"));
    let expiration = response.header("x-amz-expiration").unwrap_or_default();
    let quoted = |name| Some(expiration.split_once(name)?.1.split_once('"')?.0);
    let time = quoted("expiry-date=\"").and_then(|it| jiff::fmt::rfc2822::parse(it).ok());
    let millis = time.map(|it| it.timestamp().as_millisecond().to_string());
    add(attributes, "s3.expirationTime", millis.as_deref());
    add(attributes, "s3.expirationTimeRuleId", quoted("rule-id=\""));
}

/// An object's own metadata, with a prefix before each name.
pub(crate) fn user_metadata(response: &Response<'_>, prefix: &str) -> Attributes {
    let pairs = response.headers().iter().filter_map(|(name, value)| {
        let name = name.as_str().strip_prefix("x-amz-meta-").filter(|it| !it.is_empty())?;
        Some((format!("{prefix}{name}"), text(value)?.to_owned()))
    });
    pairs.collect()
}
