//! InvokeHTTP's properties.

use stoplog_api::PropertyDescriptor as Property;
use stoplog_api::PropertyKind::{self, Integer, Regex, Text, TimePeriod, Unsupported};
use stoplog_kit::property::{COUNT_OR_ZERO, choice, flag, template, with_default, without_effect};

use crate::SslContext;

pub(super) const METHOD: Property =
    with_default("HTTP Method", Text, "GET", "Only POST, PUT and PATCH have a body.").expressions();
pub(super) const URL: Property = template("HTTP URL", "The `http` or `https` URL.")
    .required()
    .checked(|text| super::address::parse(text).map(drop))
    .formerly(&["Remote URL"]);
pub(super) const CONNECT_TIMEOUT: Property =
    with_default("Connection Timeout", TimePeriod, "5 secs", "The time to connect, TLS included.");
pub(super) const READ_TIMEOUT: Property = with_default(
    "Socket Read Timeout",
    TimePeriod,
    "15 secs",
    "How long the server may send nothing.",
)
.formerly(&["Read Timeout"]);
pub(super) const WRITE_TIMEOUT: Property = with_default(
    "Socket Write Timeout",
    TimePeriod,
    "15 secs",
    "How long the server may take nothing.",
);
pub(super) const IDLE_TIMEOUT: Property = with_default(
    "Socket Idle Timeout",
    TimePeriod,
    "5 mins",
    "How long an idle connection is used again.",
)
.formerly(&["idle-timeout"]);
pub(super) const IDLE_CONNECTIONS: Property = with_default(
    "Socket Idle Connections",
    COUNT_OR_ZERO,
    "5",
    "How many idle connections are kept.",
)
.formerly(&["max-idle-connections"]);
pub(super) const USERNAME: Property =
    Property::new("Request Username", Text, "For Basic authentication.")
        .formerly(&["Basic Authentication Username"]);
pub(super) const PASSWORD: Property =
    Property::new("Request Password", Text, "That user's password.")
        .sensitive()
        .formerly(&["Basic Authentication Password"]);
pub(super) const PENALIZES: Property =
    flag("Request Failure Penalization Enabled", false, "Whether `No Retry` penalizes.")
        .formerly(&["Penalize on \"No Retry\""]);
pub(super) const SENDS_BODY: Property =
    flag("Request Body Enabled", true, "Whether the content is sent.")
        .formerly(&["send-message-body"]);
pub(super) const FORM_NAME: Property =
    template("Request Multipart Form-Data Name", "Sends the content as this part of a form.")
        .formerly(&["form-body-form-name"]);
pub(super) const FORM_FILENAME: Property =
    flag("Request Multipart Form-Data Filename Enabled", true, "Whether that part has `filename`.")
        .formerly(&["set-form-filename"]);
pub(super) const CHUNKED: Property =
    flag("Request Chunked Transfer-Encoding Enabled", false, "Whether the length is left unsaid.")
        .formerly(&["Use Chunked Encoding"]);
pub(super) const ENCODING: Property =
    choice("Request Content-Encoding", &["DISABLED", "GZIP"], "Whether the body is compressed.")
        .formerly(&["Content-Encoding"]);
pub(super) const CONTENT_TYPE: Property = with_default(
    "Request Content-Type",
    Text,
    "${mime.type}",
    "If empty, `application/octet-stream`.",
)
.expressions()
.formerly(&["Content-Type"]);
pub(super) const SENDS_DATE: Property =
    flag("Request Date Header Enabled", true, "Whether `Date` is sent.")
        .formerly(&["Include Date Header"]);
pub(super) const HEADER_PATTERN: Property = Property::new(
    "Request Header Attributes Pattern",
    Regex,
    "Attributes whose whole name matches are headers.",
)
.formerly(&["Attributes to Send"]);
pub(super) const USER_AGENT: Property =
    template("Request User-Agent", "The `User-Agent`, if not `Stoplog`.").formerly(&["Useragent"]);
pub(super) const BODY_ATTRIBUTE: Property =
    template("Response Body Attribute Name", "Puts the response here instead of in a FlowFile.")
        .formerly(&["Put Response Body In Attribute"]);
pub(super) const BODY_ATTRIBUTE_SIZE: Property = with_default(
    "Response Body Attribute Size",
    Integer(1, i32::MAX as i64),
    "256",
    "The bytes of a response that are kept in an attribute.",
)
.formerly(&["Max Length To Put In Attribute"]);
pub(super) const IGNORES_BODY: Property =
    flag("Response Body Ignored", false, "Whether the response's body is left unread.")
        .formerly(&["ignore-response-content"]);
pub(super) const ALWAYS_RESPONDS: Property =
    flag("Response Generation Required", false, "Whether every status gives a `Response`.")
        .formerly(&["Always Output Response"]);
pub(super) const NAMING: Property = choice(
    "Response FlowFile Naming Strategy",
    &["RANDOM", "URL_PATH"],
    "Whether the response to a GET is named after the end of the URL's path.",
)
.formerly(&["flow-file-naming-strategy"]);
pub(super) const COPIES_HEADERS: Property = flag(
    "Response Header Request Attributes Enabled",
    false,
    "Whether the request's FlowFile gets the response's headers too.",
)
.formerly(&["Add Response Headers to Request"]);
pub(super) const HEADER_PREFIX: Property =
    template("Response Header Request Attributes Prefix", "What precedes their names there.");
pub(super) const REDIRECTS: Property =
    flag("Response Redirects Enabled", true, "Whether redirects are followed.")
        .formerly(&["Follow Redirects"]);

const NO_PROXY: PropertyKind = Unsupported("InvokeHTTP connects directly");
const ONLY_BASIC: PropertyKind = Unsupported("use Basic authentication, a certificate or a header");

// Every name that NiFi has had is declared, as any other would be sent as a header.
pub(super) const PROPERTIES: &[Property] = &[
    METHOD,
    URL,
    SslContext::PROPERTY,
    CONNECT_TIMEOUT,
    READ_TIMEOUT,
    WRITE_TIMEOUT,
    IDLE_TIMEOUT,
    IDLE_CONNECTIONS,
    USERNAME,
    PASSWORD,
    PENALIZES,
    SENDS_BODY,
    FORM_NAME,
    FORM_FILENAME,
    CHUNKED,
    ENCODING,
    CONTENT_TYPE,
    SENDS_DATE,
    HEADER_PATTERN,
    USER_AGENT,
    BODY_ATTRIBUTE,
    BODY_ATTRIBUTE_SIZE,
    IGNORES_BODY,
    ALWAYS_RESPONDS,
    NAMING,
    COPIES_HEADERS,
    HEADER_PREFIX,
    REDIRECTS,
    without_effect("HTTP/2 Disabled", "No effect: requests are HTTP/1.1.")
        .formerly(&["disable-http2"]),
    without_effect("Response Cache Size", "No effect.").formerly(&["etag-max-cache-size"]),
    without_effect("OAuth2 Access Token Refresh Strategy", "No effect."),
    without_effect("Proxy Type", "No effect."),
    Property::new("Proxy Configuration Service", NO_PROXY, "A proxy.")
        .formerly(&["proxy-configuration-service"]),
    Property::new("Proxy Host", NO_PROXY, "A proxy's host."),
    Property::new("Proxy Port", NO_PROXY, "Its port."),
    Property::new("invokehttp-proxy-user", NO_PROXY, "Its user."),
    Property::new("invokehttp-proxy-password", NO_PROXY, "Their password.").sensitive(),
    Property::new("Request OAuth2 Access Token Provider", ONLY_BASIC, "Gives bearer tokens.")
        .formerly(&["oauth2-access-token-provider"]),
    Property::new("Request Digest Authentication Enabled", ONLY_BASIC, "Whether to use Digest.")
        .default("false")
        .formerly(&["Digest Authentication"]),
    Property::new(
        "Response Cache Enabled",
        Unsupported("every request is sent"),
        "Whether to cache by ETag.",
    )
    .default("false")
    .formerly(&["use-etag"]),
    Property::new(
        "Response Cookie Strategy",
        Unsupported("cookies are not kept"),
        "Whether to keep cookies.",
    )
    .default("DISABLED")
    .formerly(&["cookie-strategy"]),
    Property::new(
        "Trusted Hostname",
        Unsupported("a server's name is always checked"),
        "A name to accept.",
    ),
];
