//! The properties that say where a bucket is, and the requests that are made to it.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method};
use serde::de::DeserializeOwned;
use stoplog_api::PropertyKind::{OneOf, Text, TimePeriod, Unsupported};
use stoplog_api::{FlowFile, ProcessError, PropertyDescriptor as Property};
use stoplog_http::SslContext;
use stoplog_kit::files::in_uri;
use stoplog_kit::property::{flag, template, with_default};
use stoplog_kit::{Context, Value, bad_input, evaluate, proxy};

use crate::client::{Body, Client, Request, Response, Signer, form};
use crate::credentials::{self, Credentials};
use crate::fault::{Fault, parse, persist};

pub(crate) const BUCKET: Property = template("Bucket", "The bucket's name.").required();
pub(crate) const KEY: Property =
    template("Object Key", "The object's key.").required().default("${filename}");
const REGION: Property = with_default(
    "Region",
    Text,
    "us-west-2",
    "The bucket's region, or `use-custom-region`, or `attribute-defined-region` for `s3.region`.",
)
.checked(check_region)
.formerly(&["aws-region"]);
const CUSTOM_REGION: Property = template("Custom Region", "The region, with `use-custom-region`.")
    .checked_with(|all, name| all.require_when(name, REGION.name, CUSTOM));
const CUSTOM: &str = "use-custom-region";
const ENDPOINT: Property = template(
    "Endpoint Override URL",
    "A server other than Amazon's. The bucket's name then goes in the path.",
)
.checked(check_endpoint);
const PATH_STYLE: Property =
    flag("Use Path Style Access", false, "Whether it goes there for Amazon too.")
        .formerly(&["use-path-style-access"]);
const TIMEOUT: Property = with_default(
    "Communications Timeout",
    TimePeriod,
    "30 secs",
    "How long the server may be silent. 0 stands for the default.",
);
pub(crate) const REQUESTER_PAYS: Property =
    flag("Requester Pays", false, "Whether this account pays where the bucket asks for that.")
        .formerly(&["requester-pays"]);
pub(crate) const ENCRYPTION: Property = Property::new(
    "Encryption Service",
    Unsupported("set the bucket's default encryption"),
    "Encrypts objects.",
)
.formerly(&["encryption-service"]);
pub(crate) const SIGNER_CLASS: Property = Property::new(
    "Custom Signer Class Name",
    Unsupported("requests are signed in version 4"),
    "For another signature.",
)
.formerly(&["custom-signer-class-name"]);
pub(crate) const SIGNER_MODULE: Property =
    Property { name: "Custom Signer Module Location", ..SIGNER_CLASS }
        .formerly(&["custom-signer-module-location"]);

const ACCESS: &[Property] = &[
    REGION,
    CUSTOM_REGION,
    ENDPOINT,
    PATH_STYLE,
    credentials::SERVICE,
    credentials::KEY_ID,
    credentials::SECRET,
    credentials::FILE,
    SslContext::PROPERTY,
    TIMEOUT,
    Property::new(
        "Signer Override",
        OneOf(&["Default Signature", "AWSS3V4SignerType"]),
        "Both mean version 4.",
    ),
    SIGNER_CLASS,
    SIGNER_MODULE,
    proxy::SERVICE,
    proxy::setting("Proxy Host"),
    proxy::setting("Proxy Host Port"),
    proxy::setting("proxy-user-name"),
    proxy::setting("proxy-user-password").sensitive(),
];

const LONGEST_KEY: usize = 1024;

/// All properties of a processor that has these of its own.
pub(crate) fn properties(own: &[Property]) -> &'static [Property] {
    [own, ACCESS].concat().leak()
}

/// It becomes part of a host's name.
pub(crate) fn check_region(text: &str) -> Result<(), String> {
    let is_plain = text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
    (is_plain && (1..64).contains(&text.len()))
        .then_some(())
        .ok_or_else(|| "it is not like us-west-2".to_owned())
}

fn parse_endpoint(text: &str) -> Result<reqwest::Url, String> {
    let url =
        reqwest::Url::parse(text.trim()).ok().filter(|it| ["http", "https"].contains(&it.scheme()));
    let url = url.ok_or("it must start with https:// or http://")?;
    match url.authority().contains('@') || url.query().or(url.fragment()).is_some() {
        true => Err("it may have no user, query or fragment".to_owned()),
        false => Ok(url),
    }
}

pub(crate) fn check_endpoint(text: &str) -> Result<(), String> {
    if text.trim().is_empty() { Ok(()) } else { parse_endpoint(text).map(drop) }
}

pub(crate) fn amazon_host(service: &str, region: &str) -> String {
    format!(
        "{service}.{region}.amazonaws.com{}",
        if region.starts_with("cn-") { ".cn" } else { "" }
    )
}

/// A URL cannot hold `.` or `..` as a step, and one that lost them would name another object.
fn check_key(key: &str) -> Result<(), ProcessError> {
    let why = if key.is_empty() || key.len() > LONGEST_KEY {
        format!("it has {} bytes, and must have 1 to {LONGEST_KEY}", key.len())
    } else if key.split('/').any(|step| matches!(step, "." | "..")) {
        format!("'{key}' has '.' or '..' between slashes")
    } else {
        return Ok(());
    };
    Err(ProcessError::property(KEY.name, why))
}

/// How a processor reaches its buckets.
pub(crate) struct Store {
    client: Client,
    credentials: Credentials,
    bucket: Value,
    region: String,
    custom_region: Option<Value>,
    endpoint: Option<String>,
    is_path_style: bool,
    pays: bool,
}

impl Store {
    pub(crate) fn read(context: &Context, pays: bool) -> Result<Self, ProcessError> {
        let endpoint =
            context.optional::<String>(ENDPOINT.name)?.filter(|it| !it.trim().is_empty());
        let endpoint = endpoint.map(|text| parse_endpoint(&text)).transpose();
        let endpoint = endpoint.map_err(|why| ProcessError::property(ENDPOINT.name, why))?;
        let is_custom = context.is(REGION.name, CUSTOM);
        Ok(Self {
            credentials: Credentials::of(&**context)?,
            client: Client::new(SslContext::of(&**context)?, context.timeout(&TIMEOUT)?)?,
            bucket: context.required(BUCKET.name)?,
            region: context.get(REGION.name)?,
            custom_region: is_custom.then(|| context.required(CUSTOM_REGION.name)).transpose()?,
            endpoint: endpoint.map(|url| url.as_str().trim_end_matches('/').to_owned()),
            is_path_style: context.get(PATH_STYLE.name)?,
            pays,
        })
    }

    pub(crate) fn bucket(&self, flowfile: Option<&FlowFile>) -> Result<Bucket<'_>, ProcessError> {
        let region: Cow<'_, str> = match (&self.custom_region, &*self.region) {
            (Some(custom), _) => evaluate(CUSTOM_REGION.name, custom, flowfile)?,
            (None, "attribute-defined-region") => {
                flowfile.and_then(|it| it.attribute("s3.region")).unwrap_or_default().into()
            }
            (None, region) => region.into(),
        };
        check_region(&region).map_err(|why| ProcessError::property(REGION.name, why))?;
        let name = evaluate(BUCKET.name, &self.bucket, flowfile)?.trim().to_owned();
        let is_name = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it));
        if !is_name || !(1..256).contains(&name.len()) || name.starts_with('.') {
            let start = &name[..name.floor_char_boundary(64)];
            return Err(ProcessError::property(
                BUCKET.name,
                format!("'{start}' is not the name of a bucket"),
            ));
        }
        // Amazon's certificate covers one more label of a host's name, so none with a dot.
        let is_label = name.len() < 64
            && name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let url = match (&self.endpoint, amazon_host("s3", &region)) {
            (Some(endpoint), _) => format!("{endpoint}/{name}"),
            (None, host) if is_label && !self.is_path_style => format!("https://{name}.{host}"),
            (None, host) => format!("https://{host}/{name}"),
        };
        Ok(Bucket { store: self, name, region: region.into_owned(), url })
    }

    /// The bucket and the key of a FlowFile's object.
    pub(crate) fn object(
        &self,
        key: &Value,
        flowfile: &FlowFile,
    ) -> Result<(Bucket<'_>, String), ProcessError> {
        let key = evaluate(KEY.name, key, Some(flowfile))?;
        check_key(&key)?;
        Ok((self.bucket(Some(flowfile))?, key.into_owned()))
    }
}

pub(crate) struct Bucket<'a> {
    store: &'a Store,
    pub(crate) name: String,
    pub(crate) region: String,
    url: String,
}

impl<'a> Bucket<'a> {
    pub(crate) fn url(&self, key: &str) -> String {
        format!("{}/{}", self.url, in_uri(key.as_bytes()))
    }

    /// Makes one attempt. The empty key stands for the bucket.
    pub(crate) fn send(
        &self,
        (method, key, query): (Method, &str, &[(&str, &str)]),
        mut headers: HeaderMap,
        body: Body,
    ) -> Result<Response<'a>, Fault> {
        if !key.is_empty() {
            check_key(key)?;
        }
        let Store { client, credentials, pays, .. } = self.store;
        if *pays {
            headers.insert("x-amz-request-payer", HeaderValue::from_static("requester"));
        }
        let url =
            format!("{}{}{}", self.url(key), if query.is_empty() { "" } else { "?" }, form(query));
        let key = credentials.key()?;
        let signer = Signer { key: key.as_deref(), service: "s3", region: &self.region };
        client.send(Request { method, url, headers, body }, &signer)
    }

    /// One attempt at a request that has neither headers nor a body.
    pub(crate) fn ask(
        &self,
        method: Method,
        key: &str,
        query: &[(&str, &str)],
    ) -> Result<Response<'a>, Fault> {
        self.send((method, key, query), HeaderMap::new(), Body::Whole(Bytes::new()))
    }

    pub(crate) fn get_xml<T: DeserializeOwned>(
        &self,
        key: &str,
        query: &[(&str, &str)],
    ) -> Result<T, Fault> {
        persist(|| parse(&self.ask(Method::GET, key, query)?.bytes()?))
    }
}

/// Adds a header of users' text, unless that is blank.
pub(crate) fn add_header(
    headers: &mut HeaderMap,
    name: &str,
    value: &str,
) -> Result<(), ProcessError> {
    let refuse = |what| bad_input(format!("the header '{name}' cannot have this {what}"));
    let value = value.trim();
    if !value.is_empty() {
        let name = http::HeaderName::try_from(name).map_err(|_| refuse("name"))?;
        let value = HeaderValue::try_from(value).ok().filter(|_| value.is_ascii());
        headers.insert(name, value.ok_or_else(|| refuse("value, as it is not one line of ASCII"))?);
    }
    Ok(())
}
