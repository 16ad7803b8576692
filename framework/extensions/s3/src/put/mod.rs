//! PutS3Object: a FlowFile's content becomes an object.

mod headers;
mod upload;

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use stoplog_api::PropertyKind::{self, TimePeriod};
use stoplog_api::{
    DataSize, DynamicProperties, FlowFile, LogLevel, Millis, ProcessError, ProcessSession,
    Processor, ProcessorDescriptor, PropertyDescriptor as Property, Transit, now,
};
use stoplog_kit::property::{with_default, without_effect};
use stoplog_kit::{Context, Escaped, FAILURE, SUCCESS, Value, relationships, unbatched};

use self::headers::Headers;
use self::upload::{PART_SIZES, Upload};
use crate::batch::{self, Attributes, BATCH_BYTES, BATCH_FILES, Shared, add};
use crate::bucket::{self, BUCKET, Bucket, ENCRYPTION, KEY, Store};
use crate::fault::Fault;

const THRESHOLD: Property = with_default(
    "Multipart Threshold",
    PropertyKind::DataSize,
    "5 GB",
    "Larger content is sent in parts, eight at a time. From 5 MB to 5 GB.",
)
.checked(check_size);
const PART_SIZE: Property = with_default(
    "Multipart Part Size",
    PropertyKind::DataSize,
    "5 GB",
    "The size of a part, in the same range. It grows if there would be over 10,000.",
)
.checked(check_size);
const AGE_OFF_INTERVAL: Property = with_default(
    "Multipart Upload AgeOff Interval",
    TimePeriod,
    "60 min",
    "How often, at most, an upload in parts is followed by a search for unfinished ones.",
);
const MAX_AGE: Property = with_default(
    "Multipart Upload Max Age Threshold",
    TimePeriod,
    "7 days",
    "From what age those are dropped, whoever began them.",
);
const OBSOLETE: &str = "Has no effect, as in NiFi 2.";

const FIRST: &[Property] =
    &[BUCKET.default("${s3.bucket}"), KEY, THRESHOLD, PART_SIZE, AGE_OFF_INTERVAL, MAX_AGE];
const LAST: &[Property] = &[
    ENCRYPTION,
    Property::new(
        "Resource Transfer Source",
        PropertyKind::Unsupported(ONLY_CONTENT),
        "What is sent.",
    )
    .default("FLOWFILE_CONTENT"),
    Property::new(
        "File Resource Service",
        PropertyKind::Unsupported(ONLY_CONTENT),
        "Gives a file to send.",
    ),
    without_effect("Use Chunked Encoding", "Has no effect, as the length is always sent first.")
        .formerly(&["use-chunked-encoding"]),
    without_effect(
        "Temporary Directory Multipart State",
        "Has no effect, as an upload that failed begins again.",
    )
    .formerly(&["s3-temporary-directory-multipart"]),
    without_effect("Owner", OBSOLETE),
    without_effect("Write Permission User List", OBSOLETE),
    without_effect("Expiration Time Rule", OBSOLETE),
];
const ONLY_CONTENT: &str = "only a FlowFile's content is sent";
const MOST_BUCKETS: usize = 1024;

fn check_size(text: &str) -> Result<(), String> {
    let fits = text.parse().is_ok_and(|size: DataSize| PART_SIZES.contains(&size.bytes()));
    fits.then_some(()).ok_or_else(|| "it must be from 5 MB to 5 GB".to_owned())
}

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let mut descriptor = unbatched(
        "org.apache.nifi.processors.aws.s3.PutS3Object",
        "Stores each FlowFile's content as an object. It sets \
         `s3.{bucket,key,url,etag,version,storeClass,apimethod,uploadId}`, and what was stored with \
         the object in `s3.{contenttype,cachecontrol,contentdisposition,usermetadata,sseAlgorithm}` \
         and `s3.{expirationTime,expirationTimeRuleId}`. See [S3](../s3.md).",
        bucket::properties(&[FIRST, headers::PROPERTIES, LAST].concat()),
        |_| {
            relationships(&[
                (SUCCESS, "FlowFiles whose object the server has confirmed."),
                (
                    FAILURE,
                    "The others, penalized. A refusal is in `s3.{statusCode,errorCode,errorMessage}`.",
                ),
            ])
        },
        Put::start,
    );
    descriptor.properties.dynamic =
        Some(DynamicProperties::new("An item of the object's own metadata, in ASCII."));
    descriptor
}

struct Put {
    context: Context,
    store: Store,
    key: Value,
    headers: Headers,
    threshold: u64,
    part_size: u64,
    age_off_interval: Millis,
    max_age: Millis,
    /// When each bucket was last searched for unfinished uploads.
    aged_off: Mutex<HashMap<String, Millis>>,
}

impl Put {
    fn start(context: Context) -> Result<Self, ProcessError> {
        Ok(Self {
            store: Store::read(&context, false)?,
            key: context.required(KEY.name)?,
            headers: Headers::read(&context),
            threshold: context.get::<DataSize>(THRESHOLD.name)?.bytes(),
            part_size: context.get::<DataSize>(PART_SIZE.name)?.bytes(),
            age_off_interval: context.millis(AGE_OFF_INTERVAL.name)?.unwrap_or_default(),
            max_age: context.millis(MAX_AGE.name)?.unwrap_or(Millis::MAX),
            aged_off: Mutex::default(),
            context,
        })
    }

    fn put(
        &self,
        session: &Shared<'_>,
        flowfile: &FlowFile,
        (bucket, key): (&Bucket<'_>, &str),
    ) -> Result<Attributes, Fault> {
        let (headers, mut attributes) = self.headers.of(flowfile)?;
        let upload = Upload { bucket, key, headers, flowfile };
        if flowfile.size() <= self.threshold {
            upload.whole(session, &mut attributes)?;
        } else {
            upload.in_parts(session, self.part_size, &mut attributes)?;
            self.age_off(bucket);
        }
        for (name, value) in
            [("s3.bucket", &*bucket.name), ("s3.key", key), ("s3.url", &bucket.url(key))]
        {
            add(&mut attributes, name, Some(value));
        }
        Ok(attributes)
    }

    fn age_off(&self, bucket: &Bucket<'_>) {
        let mut last = self.aged_off.lock();
        last.retain(|_, time| now().saturating_sub(*time) < self.age_off_interval);
        if last.len() >= MOST_BUCKETS || last.contains_key(&bucket.name) {
            return;
        }
        last.insert(bucket.name.clone(), now());
        drop(last);
        if let Err(fault) = upload::age_off(bucket, now().saturating_sub(self.max_age)) {
            let message =
                format!("unfinished uploads in '{}' cannot be dropped: {fault}", bucket.name);
            self.context.log(LogLevel::Warn, &Escaped(message));
        }
    }

    /// FlowFiles that can be sent at the same time: each has another key, so that the later of two
    /// always stands, and one that is sent in parts is alone.
    fn take_batch(
        &self,
        session: &mut dyn ProcessSession,
    ) -> Result<Vec<(FlowFile, Bucket<'_>, String)>, ProcessError> {
        let (mut batch, mut urls, mut bytes) = (Vec::new(), HashSet::new(), 0);
        for _ in 0..BATCH_FILES {
            let Some(flowfile) = session.get()? else { break };
            let (size, has_parts) = (flowfile.size(), flowfile.size() > self.threshold);
            match self.store.object(&self.key, &flowfile) {
                Err(cause) => batch::fail(&self.context, session, flowfile, cause.into())?,
                Ok((bucket, key))
                    if !urls.insert(bucket.url(&key)) || has_parts && !batch.is_empty() =>
                {
                    session.put_back(flowfile)?;
                    break;
                }
                Ok((bucket, key)) => batch.push((flowfile, bucket, key)),
            }
            bytes += size;
            if has_parts || bytes >= BATCH_BYTES || session.is_full() {
                break;
            }
        }
        Ok(batch)
    }
}

impl Processor for Put {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let batch = self.take_batch(session)?;
        let shared = Shared::new(session);
        let put = |number: usize| {
            let (flowfile, bucket, key) = &batch[number];
            self.put(&shared, flowfile, (bucket, key))
        };
        let outcomes = batch::concurrently(batch.len(), put, batch::ends_batch);
        for ((mut flowfile, bucket, key), outcome) in batch.into_iter().zip(outcomes) {
            match outcome {
                None => session.put_back(flowfile)?,
                Some(Err(fault)) => batch::fail(&self.context, session, flowfile, fault)?,
                Some(Ok(attributes)) => {
                    batch::succeed(session, &mut flowfile, &attributes)?;
                    session.report(&flowfile, Transit::Send, &bucket.url(&key));
                    session.transfer(flowfile, SUCCESS)?;
                }
            }
        }
        Ok(())
    }
}
