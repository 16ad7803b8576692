//! ListS3: an empty FlowFile for each new or changed object.

use std::ops::RangeInclusive;

use http::Method;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use stoplog_api::PropertyKind::{Text, TimePeriod};
use stoplog_api::{
    FlowFile, LogLevel, Millis, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, now,
};
use stoplog_kit::listing::{self, Entry, Lister, Search, Tracker};
use stoplog_kit::property::{choice, flag, template, with_default, without_effect};
use stoplog_kit::{Context, Escaped, SUCCESS, borrowed, fingerprint, poller, relationships};

use crate::batch::{Attributes, add, user_metadata};
use crate::bucket::{self, BUCKET, Bucket, REQUESTER_PAYS, Store};
use crate::fault::{Fault, persist};

const PREFIX: Property =
    template("Prefix", "Only keys that begin with it are listed.").formerly(&["prefix"]);
const DELIMITER: Property =
    Property::new("Delimiter", Text, "Keys that have it after the prefix are not listed.")
        .formerly(&["delimiter"]);
const VERSIONS: Property =
    flag("Use Versions", false, "Whether every version is listed.").formerly(&["use-versions"]);
const LIST_TYPE: Property =
    choice("List Type", &["1", "2"], "The version of S3's request.").formerly(&["list-type"]);
const MIN_AGE: Property =
    with_default("Minimum Object Age", TimePeriod, "0 sec", "Younger objects wait.")
        .formerly(&["min-age"]);
const MAX_AGE: Property =
    Property::new("Maximum Object Age", TimePeriod, "Older objects are not listed.")
        .checked_with(|all, name| {
            all.require_at_least::<stoplog_api::TimePeriod>(name, MIN_AGE.name)
        })
        .formerly(&["max-age"]);
const TAGS: Property = flag(
    "Write Object Tags",
    false,
    "Whether each tag is set as `s3.tag.NAME`, at a request for each object.",
)
.formerly(&["write-s3-object-tags"]);
const METADATA: Property = flag(
    "Write User Metadata",
    false,
    "The same for its own metadata and `s3.user.metadata.NAME`.",
)
.formerly(&["write-s3-user-metadata"]);

const OWN: &[Property] = &[
    BUCKET,
    PREFIX,
    DELIMITER,
    VERSIONS,
    LIST_TYPE,
    MIN_AGE,
    MAX_AGE,
    TAGS,
    METADATA,
    REQUESTER_PAYS,
    listing::STRATEGY,
    listing::WINDOW,
    listing::INITIAL,
    listing::CACHE,
    listing::RECORD_WRITER,
    without_effect(
        "Listing Batch Size",
        "Has no effect, as the node decides the size of a commit.",
    ),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    poller(
        "org.apache.nifi.processors.aws.s3.ListS3",
        "Makes an empty FlowFile for each new or changed object, oldest first, with its key in \
         `filename`, and `s3.{bucket,region,etag,lastModified,length,storeClass,isLatest,version,owner}`. \
         Objects are remembered as files are by [ListFile](ListFile.md). See [S3](../s3.md).",
        bucket::properties(OWN),
        |_| relationships(&[(SUCCESS, "A FlowFile for each object.")]),
        start,
        Tracker::trigger,
    )
}

/// The answer to any of the three requests for a listing.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    is_truncated: bool,
    encoding_type: Option<String>,
    #[serde(default, alias = "Version")]
    contents: Vec<Object>,
    #[serde(alias = "NextKeyMarker")]
    next_marker: Option<String>,
    next_version_id_marker: Option<String>,
    next_continuation_token: Option<String>,
}

#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "PascalCase")]
struct Object {
    key: String,
    last_modified: String,
    size: u64,
    e_tag: Option<String>,
    storage_class: Option<String>,
    version_id: Option<String>,
    is_latest: Option<bool>,
    owner: Option<Owner>,
}

#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Owner {
    #[serde(rename = "ID")]
    id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Tagging {
    tag_set: TagSet,
}

#[derive(Deserialize)]
struct TagSet {
    #[serde(default, rename = "Tag")]
    tags: Vec<Tag>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

type Query = Vec<(&'static str, String)>;

struct List {
    context: Context,
    store: Store,
    /// What every request for a page has.
    query: Query,
    ages: RangeInclusive<Millis>,
    with_tags: bool,
    with_metadata: bool,
}

fn start(context: Context) -> Result<Tracker<List>, ProcessError> {
    // XML cannot hold every character that a key can.
    let mut query = vec![("encoding-type", "url".to_owned())];
    for (name, property) in [("prefix", PREFIX), ("delimiter", DELIMITER)] {
        let value = context.optional::<String>(property.name)?;
        query.extend(value.filter(|it| !it.is_empty()).map(|value| (name, value)));
    }
    if context.get(VERSIONS.name)? {
        query.push(("versions", String::new()));
    } else if context.is(LIST_TYPE.name, "2") {
        query.push(("list-type", "2".to_owned()));
    }
    let least_age = context.millis(MIN_AGE.name)?.unwrap_or_default();
    let ages = least_age..=context.millis(MAX_AGE.name)?.unwrap_or(Millis::MAX);
    let store = Store::read(&context, context.get(REQUESTER_PAYS.name)?)?;
    let place = store.bucket(None)?.url("");
    let (with_tags, with_metadata) = (context.get(TAGS.name)?, context.get(METADATA.name)?);
    let choosers = [PREFIX, DELIMITER, VERSIONS, MAX_AGE].map(|it| it.name);
    let list = List { context: context.clone(), store, query, ages, with_tags, with_metadata };
    Tracker::new(context, list, (place.as_bytes(), &choosers), least_age)
}

impl Page {
    /// A server that does not say that it has escaped the keys has not.
    fn unescape(&mut self) {
        if self.encoding_type.as_deref() == Some("url") {
            for key in self.contents.iter_mut().map(|it| &mut it.key).chain(&mut self.next_marker) {
                *key = percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned();
            }
        }
    }

    /// What the request for the next page adds. A page may be empty without being the last.
    fn next(&self, query: &Query) -> Query {
        let has = |name| query.iter().any(|pair| pair.0 == name);
        let marker = self.next_marker.clone().filter(|it| !it.is_empty());
        let pairs = if has("versions") {
            vec![("key-marker", marker), ("version-id-marker", self.next_version_id_marker.clone())]
        } else if has("list-type") {
            vec![("continuation-token", self.next_continuation_token.clone())]
        } else {
            // Amazon gives a marker only where there is a delimiter.
            vec![("marker", marker.or_else(|| Some(self.contents.last()?.key.clone())))]
        };
        pairs
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.filter(|it| !it.is_empty())?)))
            .collect()
    }
}

impl List {
    fn read_pages(
        &self,
        bucket: &Bucket<'_>,
        search: &mut Search<'_, Object>,
    ) -> Result<(), Fault> {
        let mut place = Query::new();
        loop {
            let query = [borrowed(&self.query), borrowed(&place)].concat();
            let mut page: Page = bucket.get_xml("", &query)?;
            page.unescape();
            let next = page.next(&self.query);
            for object in page.contents {
                let time = object.last_modified.parse::<Timestamp>();
                let time = time
                    .map_err(|why| Fault::Lost(format!("the time of '{}': {why}", object.key)))?;
                let time = time.as_millisecond().max(0) as Millis;
                let [tag, version] =
                    [&object.e_tag, &object.version_id].map(|it| it.as_deref().unwrap_or_default());
                let identity =
                    format!("{} {} {tag} {version}", bucket.url(&object.key), object.size);
                let entry = (time, fingerprint(&[identity.as_bytes()]));
                if search.meet(entry) && self.ages.contains(&now().saturating_sub(time)) {
                    search.offer(entry, object);
                }
            }
            if !page.is_truncated {
                return Ok(());
            } else if next.is_empty() || next == place {
                return Err(Fault::Lost(
                    "the listing goes on, but the server does not say where".to_owned(),
                ));
            }
            place = next;
        }
    }

    fn ask_details(&self, bucket: &Bucket<'_>, object: &Object) -> Result<Attributes, Fault> {
        let (mut attributes, key) = (Attributes::new(), &*object.key);
        let version = Vec::from_iter(object.version_id.as_deref().map(|it| ("versionId", it)));
        if self.with_metadata {
            let head = persist(|| bucket.ask(Method::HEAD, key, &version))?;
            attributes = user_metadata(&head, "s3.user.metadata.");
        }
        if self.with_tags {
            let tagging: Tagging =
                bucket.get_xml(key, &[&version[..], &[("tagging", "")]].concat())?;
            let tags = tagging.tag_set.tags.into_iter();
            attributes.extend(tags.map(|tag| (format!("s3.tag.{}", tag.key), tag.value)));
        }
        Ok(attributes)
    }
}

impl Lister for List {
    type Item = Object;

    fn search(&mut self, search: &mut Search<'_, Object>) -> Result<(), ProcessError> {
        let bucket = self.store.bucket(None)?;
        self.read_pages(&bucket, search).map_err(|fault| fault.into_error(&bucket.url("")))
    }

    fn emit(
        &mut self,
        session: &mut dyn ProcessSession,
        (entry, object): (Entry, Object),
        _: &dyn Fn(Entry) -> bool,
    ) -> Result<Option<Entry>, ProcessError> {
        let bucket = self.store.bucket(None)?;
        let mut attributes = match self.ask_details(&bucket, &object) {
            Ok(details) => details,
            Err(Fault::Refused { status: 404, .. }) => return Ok(None),
            Err(fault) if fault.is_of_the_server() => {
                return Err(fault.into_error(&bucket.url(&object.key)));
            }
            // One object must not hold back those after it.
            Err(fault) => {
                let message =
                    format!("'{}' is listed without its tags and metadata: {fault}", object.key);
                self.context.log(LogLevel::Warn, &Escaped(message));
                Attributes::new()
            }
        };
        for (name, value) in [
            (FlowFile::FILENAME, Some(&*object.key)),
            ("s3.bucket", Some(&bucket.name)),
            ("s3.region", Some(&bucket.region)),
            ("s3.etag", object.e_tag.as_deref().map(|it| it.trim_matches('"'))),
            ("s3.lastModified", Some(&entry.0.to_string())),
            ("s3.length", Some(&object.size.to_string())),
            ("s3.storeClass", object.storage_class.as_deref()),
            ("s3.isLatest", Some(&object.is_latest.unwrap_or(true).to_string())),
            ("s3.version", object.version_id.as_deref().filter(|it| *it != "null")),
            ("s3.owner", object.owner.as_ref().and_then(|it| it.id.as_deref())),
        ] {
            add(&mut attributes, name, value);
        }
        let flowfile = session.create(&borrowed(&attributes))?;
        session.transfer(flowfile, SUCCESS).map(|()| Some(entry))
    }
}
