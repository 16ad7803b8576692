//! Signed HTTP requests, made from ordinary threads.
//!
//! `object_store` signs them, but its own client is not used: it rewrites or refuses keys that S3
//! allows, such as `/a`, `a/` and `a//b`, and holds whatever it uploads in memory.

use std::io::{self, BufRead, Read};
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{Either, select};
use http::{HeaderMap, HeaderValue, Method, header};
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequestBody;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use stoplog_api::{ProcessError, TimePeriod};
use stoplog_http::SslContext;
use stoplog_kit::bad_input;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;

use crate::fault::{Fault, Refusal, parse};

/// Content is sent in blocks of this size.
pub(crate) const BLOCK: usize = 256 << 10;
/// About how many of them a request and its socket hold.
const HELD_BLOCKS: u32 = 4;
/// A page of 1,000 keys of the greatest length, all escaped, takes about 4 MB.
const LARGEST_ANSWER: usize = 16 << 20;
/// Amazon closes a connection that has been idle for 20 seconds.
const LONGEST_IDLE: Duration = Duration::from_secs(15);
const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Drives the connections of all clients. Nothing on it waits for a disk or for a flow.
static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().thread_name("s3").enable_all().build());

pub(crate) fn escape(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, UNRESERVED)
}

pub(crate) fn form(pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().map(|(name, value)| format!("{}={}", escape(name), escape(value)));
    pairs.collect::<Vec<_>>().join("&")
}

pub(crate) enum Body {
    Whole(Bytes),
    Streamed(Box<dyn BufRead + Send>, u64),
}

pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) url: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Body,
}

pub(crate) struct Signer<'a> {
    pub(crate) key: Option<&'a AwsCredential>,
    pub(crate) service: &'a str,
    pub(crate) region: &'a str,
}

pub(crate) struct Client {
    http: reqwest::Client,
    runtime: &'static Runtime,
    timeout: Duration,
}

/// A response whose status is one of success.
pub(crate) struct Response<'a> {
    client: &'a Client,
    inner: reqwest::Response,
}

async fn within<T>(limit: Duration, step: impl Future<Output = T>) -> Result<T, Fault> {
    tokio::time::timeout(limit, step).await.map_err(|_| {
        let limit = TimePeriod::from_millis(limit.as_millis() as u64);
        Fault::Lost(format!("the server did not answer within {limit}"))
    })
}

impl Client {
    pub(crate) fn new(tls: Option<SslContext>, timeout: Duration) -> Result<Self, ProcessError> {
        let http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls.unwrap_or_default().client()?)
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            // Whatever features a program turns on, an object is read as it was stored.
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate()
            .pool_idle_timeout(LONGEST_IDLE)
            .user_agent(concat!("stoplog/", env!("CARGO_PKG_VERSION")));
        let runtime = RUNTIME.as_ref().map_err(|cause| bad_input(format!("no threads: {cause}")));
        Ok(Self { http: http.build().map_err(bad_input)?, runtime: runtime?, timeout })
    }

    async fn in_time<T>(&self, step: impl Future<Output = T>) -> Result<T, Fault> {
        within(self.timeout, step).await
    }

    /// Makes one attempt.
    pub(crate) fn send(
        &self,
        request: Request,
        signer: &Signer<'_>,
    ) -> Result<Response<'_>, Fault> {
        let Request { method, url, mut headers, body } = request;
        let (whole, length) = match &body {
            Body::Whole(bytes) => (Some(bytes), bytes.len() as u64),
            Body::Streamed(_, length) => (None, *length),
        };
        if let Some(key) = signer.key {
            // For S3, a signed Content-MD5 stands for the content.
            let signed = whole.filter(|_| !headers.contains_key("content-md5"));
            let mut draft =
                http::Request::new(signed.cloned().map_or_else(HttpRequestBody::empty, Into::into));
            *draft.uri_mut() = url.parse().map_err(bad_input)?;
            (*draft.method_mut(), *draft.headers_mut()) = (method.clone(), headers);
            let authorizer = AwsAuthorizer::new(key, signer.service, signer.region);
            let signing =
                authorizer.with_sign_payload(signed.is_some()).try_authorize(&mut draft, None);
            signing.map_err(|cause| bad_input(format!("the request cannot be signed: {cause}")))?;
            headers = std::mem::take(draft.headers_mut());
        }
        if [Method::PUT, Method::POST].contains(&method) {
            headers.insert(header::CONTENT_LENGTH, length.into());
        }
        let request = self.http.request(method, url).headers(headers);
        let inner = self.runtime.block_on(async {
            match body {
                Body::Whole(bytes) => Ok(self.in_time(request.body(bytes).send()).await??),
                Body::Streamed(content, _) => self.stream(request, content).await,
            }
        })?;
        let response = Response { client: self, inner };
        let status = response.inner.status();
        if status.is_success() {
            return Ok(response);
        }
        let region = response.header("x-amz-bucket-region").filter(|it| *it != signer.region);
        let hint = region.map(|it| format!(" (the bucket is in {it})")).unwrap_or_default();
        let refusal: Refusal = response.bytes().and_then(|xml| parse(&xml)).unwrap_or_default();
        Err(refusal.into_fault(status, &hint))
    }

    /// The timeout holds for each block, and then for the answer, which may also come early.
    async fn stream(
        &self,
        request: reqwest::RequestBuilder,
        mut content: Box<dyn BufRead + Send>,
    ) -> Result<reqwest::Response, Fault> {
        let (blocks, mut queue) = mpsc::channel::<io::Result<Bytes>>(1);
        let body = futures_util::stream::poll_fn(move |task| queue.poll_recv(task));
        let answer = std::pin::pin!(request.body(reqwest::Body::wrap_stream(body)).send());
        // A body that ends before its length breaks the request off.
        let feeding = std::pin::pin!(async move {
            loop {
                let mut block = Vec::with_capacity(BLOCK);
                (&mut content)
                    .take(BLOCK as u64)
                    .read_to_end(&mut block)
                    .map_err(Fault::content)?;
                if block.is_empty() || self.in_time(blocks.send(Ok(block.into()))).await?.is_err() {
                    return Ok::<_, Fault>(());
                }
            }
        });
        match select(answer, feeding).await {
            Either::Left((answer, _)) => Ok(answer?),
            Either::Right((fed, answer)) => {
                fed?;
                // On a slow link, the last blocks have yet to leave.
                Ok(within(self.timeout.saturating_mul(HELD_BLOCKS), answer).await??)
            }
        }
    }
}

impl Response<'_> {
    pub(crate) fn status(&self) -> http::StatusCode {
        self.inner.status()
    }

    pub(crate) fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        text(self.headers().get(name)?)
    }

    pub(crate) fn is_web_page(&self) -> bool {
        let is_html = self.header("content-type").is_some_and(|it| it.starts_with("text/html"));
        is_html && self.length() != Some(0)
    }

    pub(crate) fn length(&self) -> Option<u64> {
        self.inner.content_length()
    }

    /// `None` at the end. A body that is cut short is an error.
    pub(crate) fn block(&mut self) -> Result<Option<Bytes>, Fault> {
        Ok(self.client.runtime.block_on(self.client.in_time(self.inner.chunk()))??)
    }

    pub(crate) fn bytes(mut self) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        while let Some(block) = self.block()? {
            bytes.extend_from_slice(&block);
            if bytes.len() > LARGEST_ANSWER {
                return Err(bad_input(format!("the answer is over {LARGEST_ANSWER} bytes")).into());
            }
        }
        Ok(bytes)
    }
}

pub(crate) fn text(value: &HeaderValue) -> Option<&str> {
    str::from_utf8(value.as_bytes()).ok()
}
