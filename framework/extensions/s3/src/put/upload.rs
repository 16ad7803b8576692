//! Sending one object, whole or in parts.

use std::io::Read;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::{HeaderMap, Method};
use jiff::Timestamp;
use md5::{Digest, Md5};
use quick_xml::escape::escape;
use serde::Deserialize;
use stoplog_api::{DataSize, FlowFile, Millis, ProcessError};

use crate::batch::{Attributes, Shared, add, concurrently, describe};
use crate::bucket::{Bucket, add_header};
use crate::client::{BLOCK, Body, Response};
use crate::fault::{Fault, Refusal, parse, persist};

/// The sizes that S3 allows a part, but for the last. The greater also limits a single request.
pub(super) const PART_SIZES: std::ops::RangeInclusive<u64> = 5 << 20..=5 << 30;
const MOST_PARTS: u64 = 10_000;

pub(super) struct Upload<'a> {
    pub(super) bucket: &'a Bucket<'a>,
    pub(super) key: &'a str,
    pub(super) headers: HeaderMap,
    pub(super) flowfile: &'a FlowFile,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Begun {
    upload_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Completed {
    e_tag: String,
}

/// At least `wanted`, and more if the parts would be too many.
fn part_size(size: u64, wanted: u64) -> Result<u64, ProcessError> {
    let part = wanted.max(size.div_ceil(MOST_PARTS));
    if part > *PART_SIZES.end() {
        let (size, most) =
            (DataSize::from_bytes(size), DataSize::from_bytes(PART_SIZES.end() * MOST_PARTS));
        return Err(ProcessError::OverLimit(format!(
            "the content takes {size}, and an object at most {most}"
        )));
    }
    Ok(part)
}

impl Upload<'_> {
    /// Content of more than a block is read twice, so that the server can check it against its
    /// digest without it being held in memory.
    fn send(
        &self,
        session: &Shared<'_>,
        range: Range<u64>,
        query: &[(&str, &str)],
        mut headers: HeaderMap,
    ) -> Result<Response<'_>, Fault> {
        let (length, mut digest, mut whole) = (range.end - range.start, Md5::new(), Vec::new());
        let open = || session.lock().read_range(self.flowfile, range.clone());
        let mut content = open()?;
        if length <= BLOCK as u64 {
            whole.reserve_exact(length as usize);
            content.read_to_end(&mut whole).map_err(Fault::content)?;
            digest.update(&whole);
        }
        while let block @ [_, ..] = content.fill_buf().map_err(Fault::content)? {
            digest.update(block);
            let length = block.len();
            content.consume(length);
        }
        drop(content);
        add_header(&mut headers, "content-md5", &BASE64_STANDARD.encode(digest.finalize()))?;
        let whole = Bytes::from(whole);
        persist(|| {
            let body = match whole.len() as u64 == length {
                true => Body::Whole(whole.clone()),
                false => Body::Streamed(open()?, length),
            };
            let response =
                self.bucket.send((Method::PUT, self.key, query), headers.clone(), body)?;
            // Some web servers and gateways say 200 to anything.
            match response.header("etag").is_some() && !response.is_web_page() {
                true => Ok(response),
                false => Err(Fault::Lost(
                    "the answer is not S3's, so nothing is known to be stored".to_owned(),
                )),
            }
        })
    }

    pub(super) fn whole(
        &self,
        session: &Shared<'_>,
        attributes: &mut Attributes,
    ) -> Result<(), Fault> {
        describe(
            &self.send(session, 0..self.flowfile.size(), &[], self.headers.clone())?,
            attributes,
        );
        add(attributes, "s3.apimethod", Some("putobject"));
        Ok(())
    }

    pub(super) fn in_parts(
        &self,
        session: &Shared<'_>,
        wanted: u64,
        attributes: &mut Attributes,
    ) -> Result<(), Fault> {
        let part = part_size(self.flowfile.size(), wanted)?;
        let Begun { upload_id } = persist(|| {
            let request = (Method::POST, self.key, &[("uploads", "")][..]);
            parse(
                &self
                    .bucket
                    .send(request, self.headers.clone(), Body::Whole(Bytes::new()))?
                    .bytes()?,
            )
        })?;
        add(attributes, "s3.apimethod", Some("multipartupload"));
        add(attributes, "s3.uploadId", Some(&upload_id));
        let outcome = self
            .send_parts(session, &upload_id, part)
            .and_then(|list| self.complete(&upload_id, list, attributes));
        if outcome.is_err() {
            // Parts cost money until they are dropped. If this fails too, they age off.
            let _ = self.bucket.ask(Method::DELETE, self.key, &[("uploadId", &upload_id)]);
        }
        outcome
    }

    /// Returns the list that completes the upload.
    fn send_parts(&self, session: &Shared<'_>, upload_id: &str, part: u64) -> Result<Bytes, Fault> {
        let size = self.flowfile.size();
        let send = |place: usize| {
            let (start, number) = (place as u64 * part, (place + 1).to_string());
            let query = [("partNumber", &*number), ("uploadId", upload_id)];
            let response =
                self.send(session, start..size.min(start + part), &query, HeaderMap::new())?;
            let tag = escape(response.header("etag").unwrap_or_default());
            Ok(format!("<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>"))
        };
        // A part is left out only after an earlier one has failed.
        let parts = concurrently(size.div_ceil(part) as usize, send, Result::is_err);
        let parts = parts.into_iter().flatten().collect::<Result<String, Fault>>()?;
        Ok(format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>").into())
    }

    fn complete(
        &self,
        upload_id: &str,
        list: Bytes,
        attributes: &mut Attributes,
    ) -> Result<(), Fault> {
        persist(|| {
            let request = (Method::POST, self.key, &[("uploadId", upload_id)][..]);
            let response =
                self.bucket.send(request, HeaderMap::new(), Body::Whole(list.clone()))?;
            describe(&response, attributes);
            // S3 sends 200 before it knows, and then either the result or an error.
            let (status, xml) = (response.status(), response.bytes()?);
            let xml = xml.trim_ascii_start();
            if let Some(refusal) = parse::<Refusal>(xml).ok().filter(|it| !it.code.is_empty()) {
                return Err(refusal.into_fault(status, ""));
            }
            add(attributes, "s3.etag", Some(parse::<Completed>(xml)?.e_tag.trim_matches('"')));
            Ok(())
        })
    }
}

/// Drops the unfinished uploads, among the bucket's first thousand, that began before this time.
pub(super) fn age_off(bucket: &Bucket<'_>, before: Millis) -> Result<(), Fault> {
    #[derive(Deserialize)]
    struct Uploads {
        #[serde(default, rename = "Upload")]
        all: Vec<Unfinished>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Unfinished {
        key: String,
        upload_id: String,
        initiated: String,
    }
    let Uploads { all } = bucket.get_xml("", &[("uploads", "")])?;
    let is_old = |time: Timestamp| time.as_millisecond() < before as i64;
    // Without a key, the request would be one about the bucket.
    let mut old =
        all.iter().filter(|it| !it.key.is_empty() && it.initiated.parse().is_ok_and(is_old));
    old.try_for_each(|it| {
        match bucket.ask(Method::DELETE, &it.key, &[("uploadId", &it.upload_id)]) {
            Ok(_) | Err(Fault::Refused { status: 404, .. } | Fault::Node(_)) => Ok(()),
            Err(fault) => Err(fault),
        }
    })
}

#[test]
fn parts_grow_to_stay_within_their_number() {
    assert_eq!(part_size(1 << 30, 5 << 20).ok(), Some(5 << 20));
    assert_eq!(part_size(100_000_000_001, 5 << 20).ok(), Some(10_000_001));
    assert!(matches!(part_size((5 << 30) * 10_000 + 1, 5 << 20), Err(ProcessError::OverLimit(_))));
}
