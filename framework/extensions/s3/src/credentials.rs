//! Where the key comes from with which requests are signed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderValue, Method, header};
use object_store::aws::AwsCredential;
use parking_lot::Mutex;
use serde::Deserialize;
use stoplog_api::PropertyKind::{self, Integer, Text, Unsupported};
use stoplog_api::{
    ComponentContext, ProcessError, Properties, PropertyDescriptor as Property, Service,
    ServiceDescriptor,
};
use stoplog_http::SslContext;
use stoplog_kit::property::{flag, template, with_default};
use stoplog_kit::{bad_input, proxy};

use crate::bucket::{SIGNER_CLASS, SIGNER_MODULE, amazon_host, check_endpoint, check_region};
use crate::client::{Body, Client, Request, Signer, form};
use crate::fault::{Fault, parse};

const INTERFACE: &str = "AWSCredentialsProviderService";
pub(crate) const SERVICE: Property = Property::new(
    "AWS Credentials Provider Service",
    PropertyKind::Service(INTERFACE),
    "The credentials. Without it, the processor needs a key of its own.",
)
.formerly(&["AWS Credentials Provider service"]);
pub(crate) const KEY_ID: Property =
    template("Access Key ID", "The id of an access key.").sensitive().formerly(&["Access Key"]);
pub(crate) const SECRET: Property =
    template("Secret Access Key", "Its secret.").sensitive().formerly(&["Secret Key"]);
pub(crate) const FILE: Property = Property::new(
    "Credentials File",
    Text,
    "A file with the lines `accessKey=…` and `secretKey=…`.",
);
const BY_DEFAULT: Property = flag(
    "Use Default Credentials",
    false,
    "Whether the key comes from `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and \
     `AWS_SESSION_TOKEN`, or else from the profile `AWS_PROFILE` or `default`. So it does if no \
     other source is set. No metadata service is asked.",
)
.formerly(&["default-credentials"]);
const PROFILE: Property = template(
    "Profile Name",
    "A profile with a key, in `AWS_SHARED_CREDENTIALS_FILE` or `~/.aws/credentials`.",
)
.formerly(&["profile-name"]);
const ANONYMOUS: Property =
    flag("Use Anonymous Credentials", false, "Whether requests go unsigned.")
        .formerly(&["anonymous-credentials"]);
const ROLE: Property = Property::new("Assume Role ARN", Text, "A role to take on with that key.");
const SESSION: Property =
    with_default("Assume Role Session Name", Text, "stoplog", "What the role's session is called.");
const SESSION_TIME: Property = with_default(
    "Assume Role Session Time",
    Integer(900, 43_200),
    "3600",
    "Its length in seconds. Another is begun when half has passed.",
)
.formerly(&["Session Time"]);
const EXTERNAL_ID: Property =
    Property::new("Assume Role External ID", Text, "The id that the role may ask for.")
        .formerly(&["assume-role-external-id"]);
const STS_REGION: Property =
    with_default("Assume Role STS Region", Text, "us-west-2", "Where the role is asked for.")
        .checked(check_region)
        .formerly(&["assume-role-sts-region"]);
const STS_ENDPOINT: Property = Property::new(
    "Assume Role STS Endpoint Override",
    Text,
    "The URL of a server other than Amazon's.",
)
.checked(check_endpoint)
.formerly(&["assume-role-sts-endpoint"]);
const STS_TLS: Property =
    Property { name: "Assume Role SSL Context Service", ..SslContext::PROPERTY }
        .formerly(&["assume-role-ssl-context-service"]);

const PROPERTIES: &[Property] = &[
    KEY_ID,
    SECRET,
    FILE,
    PROFILE,
    BY_DEFAULT,
    ANONYMOUS,
    ROLE,
    SESSION,
    SESSION_TIME,
    EXTERNAL_ID,
    STS_REGION,
    STS_ENDPOINT,
    STS_TLS,
    Property { name: "Assume Role STS Signer Override", ..SIGNER_CLASS }
        .default("Default Signature")
        .formerly(&["assume-role-sts-signer-override"]),
    SIGNER_CLASS,
    SIGNER_MODULE,
    Property::new(
        "OAuth2 Access Token Provider",
        Unsupported("a role is taken on only with a key"),
        "For a web identity.",
    ),
    proxy::setting("Assume Role Proxy Configuration Service")
        .formerly(&["assume-role-proxy-configuration-service"]),
    proxy::setting("assume-role-proxy-host"),
    proxy::setting("assume-role-proxy-port"),
];

const STS_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a key from a file is used before the file is read again.
const FILE_LIFE: Duration = Duration::from_secs(60);

pub(crate) fn descriptor() -> ServiceDescriptor {
    ServiceDescriptor {
        type_name: "org.apache.nifi.processors.aws.credentials.provider.service.AWSCredentialsProviderControllerService",
        description: "Gives the credentials for [S3](../s3.md): a key from one source, and perhaps a role that is taken on with it.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        provides: &[INTERFACE],
        enable: Arc::new(|context| Ok(Arc::new(Credentials::enable(&*context)?))),
    }
}

enum Source {
    Anonymous,
    Key(Arc<AwsCredential>),
    /// A file, with the profile in it if it has several.
    File(PathBuf, Option<String>),
}

struct Role {
    client: Client,
    url: String,
    region: String,
    form: String,
    life: Duration,
}

struct Shared {
    source: Source,
    role: Option<Role>,
    current: Mutex<Option<Current>>,
}

/// A key or why there is none, and the time until which that stands.
type Current = (Result<Arc<AwsCredential>, String>, Instant);

#[derive(Clone)]
pub(crate) struct Credentials(Arc<Shared>);

impl Service for Credentials {}

fn text(
    context: &dyn ComponentContext,
    property: Property,
) -> Result<Option<String>, ProcessError> {
    Ok(context
        .parse::<String>(property.name)?
        .map(|it| it.trim().to_owned())
        .filter(|it| !it.is_empty()))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|it| !it.is_empty())
}

fn read_key(path: &Path, profile: Option<&str>) -> Result<AwsCredential, ProcessError> {
    let refuse =
        |why: String| bad_input(format!("there are no credentials: {} {why}", path.display()));
    let text =
        std::fs::read_to_string(path).map_err(|it| refuse(format!("cannot be read: {it}")))?;
    let find = |wanted: &str| {
        let mut section = None;
        text.trim_start_matches('\u{feff}').lines().map(str::trim).find_map(|line| {
            if let Some((name, _)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
                section = Some(name.trim());
            }
            let (name, value) = line.split_once(['=', ':'])?;
            (section == profile && name.trim() == wanted).then(|| value.trim().to_owned())
        })
    };
    let (names, place) = match profile {
        Some(profile) => {
            (["aws_access_key_id", "aws_secret_access_key"], format!(" for '{profile}'"))
        }
        None => (["accessKey", "secretKey"], String::new()),
    };
    let [key_id, secret_key] =
        names.map(|name| find(name).ok_or_else(|| refuse(format!("has no {name}{place}"))));
    Ok(AwsCredential { key_id: key_id?, secret_key: secret_key?, token: find("aws_session_token") })
}

impl Source {
    /// Those that a processor may also have.
    fn direct(context: &dyn ComponentContext) -> Result<Vec<Self>, ProcessError> {
        let key = match (text(context, KEY_ID)?, text(context, SECRET)?) {
            (Some(key_id), Some(secret_key)) => {
                Some(AwsCredential { key_id, secret_key, token: None })
            }
            (None, None) => None,
            (id, _) => {
                let missing = if id.is_none() { KEY_ID } else { SECRET };
                return Err(ProcessError::property(
                    missing.name,
                    "a key needs its id and its secret",
                ));
            }
        };
        let file = text(context, FILE)?.map(|path| Self::File(path.into(), None));
        Ok(key.map(|key| Self::Key(key.into())).into_iter().chain(file).collect())
    }

    fn profile(name: String) -> Self {
        let usual = || std::env::home_dir().unwrap_or_default().join(".aws/credentials");
        Self::File(
            variable("AWS_SHARED_CREDENTIALS_FILE").map_or_else(usual, Into::into),
            Some(name),
        )
    }

    fn by_default() -> Self {
        match variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY")) {
            Some((key_id, secret_key)) => Self::Key(
                AwsCredential { key_id, secret_key, token: variable("AWS_SESSION_TOKEN") }.into(),
            ),
            None => Self::profile(variable("AWS_PROFILE").unwrap_or_else(|| "default".to_owned())),
        }
    }

    fn only(mut sources: Vec<Self>) -> Result<Option<Self>, ProcessError> {
        match sources.len() {
            0 | 1 => Ok(sources.pop()),
            count => Err(bad_input(format!(
                "{count} sources of credentials are set, and only one may be"
            ))),
        }
    }
}

impl Role {
    fn read(context: &dyn ComponentContext) -> Result<Option<Self>, ProcessError> {
        let Some(role) = text(context, ROLE)? else { return Ok(None) };
        let [region, session, seconds] =
            [STS_REGION, SESSION, SESSION_TIME].map(|it| context.parse_required::<String>(it.name));
        let (region, session, seconds, external_id) =
            (region?, session?, seconds?, text(context, EXTERNAL_ID)?);
        let mut pairs = vec![
            ("Action", "AssumeRole"),
            ("Version", "2011-06-15"),
            ("RoleArn", &role),
            ("RoleSessionName", &session),
            ("DurationSeconds", &seconds),
        ];
        pairs.extend(external_id.as_deref().map(|id| ("ExternalId", id)));
        let tls = context.service(STS_TLS.name).and_then(|it| it.get::<SslContext>().cloned());
        let amazon = || format!("https://{}", amazon_host("sts", &region));
        Ok(Some(Self {
            client: Client::new(tls, STS_TIMEOUT)?,
            url: text(context, STS_ENDPOINT)?.unwrap_or_else(amazon),
            form: form(&pairs),
            life: Duration::from_secs(context.parse_required(SESSION_TIME.name)?),
            region,
        }))
    }

    fn assume(&self, key: &AwsCredential) -> Result<AwsCredential, Fault> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Session {
            access_key_id: String,
            secret_access_key: String,
            session_token: String,
        }
        #[derive(Deserialize)]
        struct Holder<T> {
            #[serde(rename = "AssumeRoleResult", alias = "Credentials")]
            inner: T,
        }
        let signer = Signer { key: Some(key), service: "sts", region: &self.region };
        let kind = HeaderValue::from_static("application/x-www-form-urlencoded");
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, kind)]);
        let (url, body) = (self.url.clone(), Body::Whole(self.form.clone().into()));
        let request = Request { method: Method::POST, url, headers, body };
        let answer: Holder<Holder<Session>> = parse(&self.client.send(request, &signer)?.bytes()?)?;
        let Session { access_key_id: key_id, secret_access_key: secret_key, session_token } =
            answer.inner.inner;
        Ok(AwsCredential { key_id, secret_key, token: Some(session_token) })
    }
}

impl Credentials {
    fn new(source: Source, role: Option<Role>) -> Result<Self, ProcessError> {
        match &source {
            Source::File(path, profile) => drop(read_key(path, profile.as_deref())?),
            Source::Anonymous if role.is_some() => {
                return Err(ProcessError::property(ROLE.name, "it needs a key"));
            }
            _ => {}
        }
        Ok(Self(Arc::new(Shared { source, role, current: Mutex::default() })))
    }

    fn enable(context: &dyn ComponentContext) -> Result<Self, ProcessError> {
        let mut sources = Source::direct(context)?;
        sources.extend(text(context, PROFILE)?.map(Source::profile));
        sources
            .extend(context.parse_required::<bool>(ANONYMOUS.name)?.then_some(Source::Anonymous));
        sources.extend(context.parse_required::<bool>(BY_DEFAULT.name)?.then(Source::by_default));
        Self::new(Source::only(sources)?.unwrap_or_else(Source::by_default), Role::read(context)?)
    }

    /// Those of a processor.
    pub(crate) fn of(context: &dyn ComponentContext) -> Result<Self, ProcessError> {
        if let Some(service) =
            context.service(SERVICE.name).and_then(|it| it.get::<Self>().cloned())
        {
            return Ok(service);
        }
        let missing = || ProcessError::property(SERVICE.name, "it, or else a key, is required");
        Self::new(Source::only(Source::direct(context)?)?.ok_or_else(missing)?, None)
    }

    /// `None` if requests go unsigned.
    pub(crate) fn key(&self) -> Result<Option<Arc<AwsCredential>>, Fault> {
        let Shared { source, role, current } = &*self.0;
        let asked = Instant::now();
        let mut current = current.lock();
        if let Some((key, _)) = current.as_ref().filter(|(_, until)| asked < *until) {
            return key.clone().map(Some).map_err(Fault::Lost);
        }
        let mut key = match source {
            Source::Anonymous => return Ok(None),
            Source::Key(key) => Ok(key.clone()),
            Source::File(path, profile) => {
                read_key(path, profile.as_deref()).map(Arc::new).map_err(|it| it.to_string())
            }
        };
        if let (Ok(own), Some(role)) = (&key, role) {
            let assumed = role.assume(own).map(Arc::new);
            key = assumed.map_err(|it| format!("the role cannot be taken on: {it}"));
        }
        let life = match (&key, role) {
            // Those that have waited for this attempt do not each wait out another.
            (Err(_), _) => Duration::ZERO,
            (_, Some(role)) => role.life / 2,
            (_, None) => FILE_LIFE,
        };
        *current = Some((key.clone(), Instant::now() + life));
        key.map(Some).map_err(Fault::Lost)
    }
}

#[test]
fn a_profile_has_only_the_key_in_its_own_section() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "[default]\naws_access_key_id=A\naws_secret_access_key=a\naws_session_token=t\n\
                [plant]\r\n# aws_access_key_id = X\r\naws_access_key_id = B\r\naws_secret_access_key = b/c=\r\n";
    std::fs::write(&file, text).unwrap();
    let read = |profile| read_key(file.path(), Some(profile)).map_err(|it| it.to_string());
    let plant = AwsCredential { key_id: "B".into(), secret_key: "b/c=".into(), token: None };
    assert_eq!(read("plant"), Ok(plant));
    assert_eq!(read("default").unwrap().token.as_deref(), Some("t"));
    assert!(read("other").unwrap_err().ends_with("has no aws_access_key_id for 'other'"));
}
