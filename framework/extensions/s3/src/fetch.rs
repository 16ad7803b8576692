//! FetchS3Object: an object becomes the content of the FlowFile that names it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::percent_decode_str;
use stoplog_api::{
    ContentRange, DataSize, FlowFile, ProcessError, ProcessSession, Processor, ProcessorDescriptor,
    PropertyDescriptor as Property, PropertyKind, Transit,
};
use stoplog_kit::property::template;
use stoplog_kit::{
    Context, FAILURE, SUCCESS, Value, bad_input, evaluate, relationships, unbatched,
};

use crate::batch::{self, Attributes, BATCH_BYTES, BATCH_FILES, Shared, add};
use crate::bucket::{self, BUCKET, ENCRYPTION, KEY, REQUESTER_PAYS, Store, add_header};
use crate::client::{Body, Response};
use crate::fault::{Fault, persist};

const VERSION: Property = template("Version", "A version other than the latest.");
const START: Property =
    Property::new("Range Start", PropertyKind::DataSize, "How much of the object to skip.")
        .expressions()
        .formerly(&["range-start"]);
const LENGTH: Property =
    Property::new("Range Length", PropertyKind::DataSize, "The most to read from there.")
        .expressions()
        .formerly(&["range-length"]);

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let own =
        [BUCKET.default("${s3.bucket}"), KEY, VERSION, START, LENGTH, REQUESTER_PAYS, ENCRYPTION];
    unbatched(
        "org.apache.nifi.processors.aws.s3.FetchS3Object",
        "Replaces a FlowFile's content with an object. It sets `mime.type`, \
         `s3.{bucket,url,etag,version,sseAlgorithm,expirationTime,expirationTimeRuleId}` and an \
         attribute for each item of the object's own metadata. As in NiFi, an object with a \
         `Content-Disposition` also sets `filename`, `path` and `absolute.path`. See [S3](../s3.md).",
        bucket::properties(&own),
        |_| {
            relationships(&[
                (SUCCESS, "FlowFiles that now hold their object."),
                (
                    FAILURE,
                    "The others, penalized. A refusal is in `s3.{statusCode,errorCode,errorMessage}`.",
                ),
            ])
        },
        Fetch::start,
    )
}

struct Fetch {
    context: Context,
    store: Store,
    key: Value,
    version: Option<Value>,
    range: [(&'static str, Option<Value>); 2],
}

struct Fetched {
    url: String,
    content: Option<ContentRange>,
    attributes: Attributes,
}

fn name_file(key: &str, disposition: &str, attributes: &mut Attributes) {
    // PutS3Object stores a FlowFile's filename there, unless it was told to store a disposition.
    let stored = disposition.replace('+', " ");
    let stored = percent_decode_str(&stored).decode_utf8_lossy();
    let is_name = !matches!(stored.split(';').next().map(str::trim), Some("inline" | "attachment"));
    let path = if is_name { &stored } else { key };
    match path.rsplit_once('/').filter(|(_, name)| !name.is_empty()) {
        Some((directory, name)) => {
            add(attributes, FlowFile::PATH, Some(directory));
            add(attributes, "absolute.path", Some(path));
            add(attributes, FlowFile::FILENAME, Some(name));
        }
        None => add(attributes, FlowFile::FILENAME, Some(path)),
    }
}

fn describe(response: &Response<'_>, key: &str) -> Attributes {
    let mut attributes = batch::user_metadata(response, "");
    batch::describe(response, &mut attributes);
    add(&mut attributes, "mime.type", response.header("content-type"));
    if let Some(disposition) = response.header("content-disposition") {
        name_file(key, disposition, &mut attributes);
    }
    attributes
}

impl Fetch {
    fn start(context: Context) -> Result<Self, ProcessError> {
        Ok(Self {
            store: Store::read(&context, context.get(REQUESTER_PAYS.name)?)?,
            key: context.required(KEY.name)?,
            version: context.property(VERSION.name),
            range: [START.name, LENGTH.name].map(|name| (name, context.property(name))),
            context,
        })
    }

    /// The first byte that is wanted, and the last if that is not the object's.
    fn range(&self, flowfile: &FlowFile) -> Result<(u64, Option<u64>), ProcessError> {
        let [start, length] = self.range.each_ref().map(|(name, value)| {
            let text = value.as_ref().map(|it| evaluate(name, it, Some(flowfile))).transpose()?;
            let size = text.filter(|it| !it.is_empty()).map(|it| it.parse().map(DataSize::bytes));
            size.transpose().map_err(|why| ProcessError::property(name, why))
        });
        match (start?.unwrap_or_default(), length?) {
            (_, Some(0)) => Err(ProcessError::property(LENGTH.name, "it must not be 0")),
            (start, length) => Ok((start, length.map(|it| start.saturating_add(it - 1)))),
        }
    }

    fn fetch(&self, session: &Shared<'_>, flowfile: &FlowFile) -> Result<Fetched, Fault> {
        let (bucket, key) = self.store.object(&self.key, flowfile)?;
        let version = self
            .version
            .as_ref()
            .map(|it| evaluate(VERSION.name, it, Some(flowfile)))
            .transpose()?;
        let query = Vec::from_iter(
            version.as_deref().filter(|it| !it.is_empty()).map(|it| ("versionId", it)),
        );
        let (start, last) = self.range(flowfile)?;
        let mut content = session.lock().new_content()?;
        let (mut attributes, mut etag) = (Attributes::new(), String::new());
        let (mut received, mut length) = (0, None);
        // After a broken connection it goes on from where it was, in the same version.
        persist(|| {
            if length == Some(received) {
                return Ok(());
            }
            let (mut headers, from) = (HeaderMap::new(), start + received);
            let is_part = from > 0 || last.is_some();
            if is_part {
                let last = last.map(|it| it.to_string()).unwrap_or_default();
                add_header(&mut headers, "range", &format!("bytes={from}-{last}"))?;
            }
            if received > 0 {
                add_header(&mut headers, "if-match", &etag)?;
            }
            let mut response =
                bucket.send((Method::GET, &key, &query), headers, Body::Whole(Bytes::new()))?;
            let tag = response.header("etag").unwrap_or_default();
            if from > 0 && response.status() != StatusCode::PARTIAL_CONTENT {
                return Err(bad_input("the server does not give a part of the object").into());
            } else if received > 0 && (tag != etag || tag.is_empty()) {
                return Err(bad_input("the object changed while it was read").into());
            } else if received == 0 {
                (etag, length) = (tag.to_owned(), response.length());
                let fits = self
                    .context
                    .size_limits()
                    .check(&flowfile.attributes, length.unwrap_or_default());
                fits.map_err(ProcessError::from)?;
                attributes = describe(&response, &key);
            }
            while let Some(block) = response.block()? {
                received += block.len() as u64;
                if last.is_some_and(|last| start + received - 1 > last) {
                    return Err(bad_input("the server gives more than the range").into());
                }
                content.write_all(&block).map_err(Fault::content)?;
            }
            Ok(())
        })?;
        let url = bucket.url(&key);
        add(&mut attributes, "s3.bucket", Some(&bucket.name));
        add(&mut attributes, "s3.url", Some(&url));
        Ok(Fetched { url, content: content.finish()?, attributes })
    }
}

impl Processor for Fetch {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let flowfiles = session.get_batch(BATCH_FILES)?;
        let (shared, bytes) = (Shared::new(session), AtomicU64::new(0));
        let outcomes = batch::concurrently(
            flowfiles.len(),
            |number| self.fetch(&shared, &flowfiles[number]),
            |outcome| {
                let size = outcome.as_ref().ok().and_then(|it| it.content).map_or(0, |it| it.size);
                bytes.fetch_add(size, Relaxed) + size >= BATCH_BYTES || batch::ends_batch(outcome)
            },
        );
        for (mut flowfile, outcome) in flowfiles.into_iter().zip(outcomes) {
            match outcome {
                None => session.put_back(flowfile)?,
                Some(Err(fault)) => batch::fail(&self.context, session, flowfile, fault)?,
                Some(Ok(Fetched { url, content, attributes })) => {
                    session.set_content(&mut flowfile, content)?;
                    batch::succeed(session, &mut flowfile, &attributes)?;
                    session.report(&flowfile, Transit::Fetch, &url);
                    session.transfer(flowfile, SUCCESS)?;
                }
            }
        }
        Ok(())
    }
}
