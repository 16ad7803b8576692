//! Kafka3ConnectionService, whose properties the `_2_6` forms have themselves.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};
use stoplog_api::PropertyKind::{self, OneOf, TimePeriod};
use stoplog_api::{
    DynamicProperties, ProcessError, Properties, PropertyDescriptor as Property, Service,
    ServiceDescriptor,
};
use stoplog_http::SslContext;
use stoplog_kit::property::{COUNT, choice, template, with_default};

use crate::form::{Form, unsupported};

const INTERFACE: &str = "KafkaConnectionService";
pub(crate) const SERVICE: Property =
    Property::new("Kafka Connection Service", PropertyKind::Service(INTERFACE), "The cluster.")
        .required();

const SERVERS: Property =
    template("bootstrap.servers", "Brokers as `host:port`, with commas between them.").required();
const PROTOCOL: Property = choice(
    "security.protocol",
    &["SSL", "SASL_SSL", "PLAINTEXT", "SASL_PLAINTEXT"],
    "Whether to use TLS, and whether to log in.",
);
const MECHANISM: Property = Property::new(
    "sasl.mechanism",
    OneOf(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI"]),
    "How to log in. `GSSAPI`, NiFi's default, is allowed only where there is no login.",
);
const USER: Property = template("sasl.username", "Who logs in.");
const PASSWORD: Property = template("sasl.password", "The user's password.").sensitive();
const TLS: Property = SslContext::PROPERTY.formerly(&["ssl.context.service"]);
const ISOLATION: Property = choice(
    "isolation.level",
    &["read_committed", "read_uncommitted"],
    "Whether a consumer gets only the messages of committed transactions.",
);
pub(crate) const POLL_RECORDS: Property = with_default(
    "max.poll.records",
    COUNT,
    "10000",
    "The most messages that a consumer commits at once.",
);
pub(crate) const TIMEOUT: Property = with_default(
    "default.api.timeout.ms",
    TimePeriod,
    "60 sec",
    "The time for a consumer's request.",
)
.formerly(&["Communications Timeout"]);
pub(crate) const METADATA_WAIT: Property = with_default(
    "max.block.ms",
    TimePeriod,
    "5 sec",
    "The time for a publisher to find its topic.",
)
.expressions();
pub(crate) const ACK_WAIT: Property =
    with_default("ack.wait.time", TimePeriod, "5 sec", "The further time for an acknowledgement.");

const ONLY: &str = "the logins are PLAIN and SCRAM, with a password";
const SECURITY: &[Property] = &[
    MECHANISM,
    USER,
    PASSWORD,
    TLS,
    unsupported("sasl.token.auth", ONLY).default("false"),
    unsupported("sasl.kerberos.service.name", ONLY),
    unsupported("sasl.kerberos.principal", ONLY),
    unsupported("sasl.kerberos.keytab", ONLY),
    unsupported("kerberos-credentials-service", ONLY),
    unsupported("kerberos-user-service", ONLY),
    unsupported("oauth2-access-token-provider-service", ONLY),
    unsupported("aws.profile.name", ONLY),
];

/// What each `_2_6` form has in place of a service.
pub(crate) fn own_properties() -> Vec<Property> {
    [&[SERVERS.default("localhost:9092"), PROTOCOL.default("PLAINTEXT")], SECURITY].concat()
}

pub(crate) const ADDED: DynamicProperties = DynamicProperties {
    may_be_sensitive: true,
    ..DynamicProperties::new("A setting of librdkafka's, such as `client.id`.")
};

/// Settings on which delivery depends, or that have a property.
const RESERVED: &[&str] = &[
    "acks",
    "request.required.acks",
    "delivery.report.only.error",
    "enable.auto.commit",
    "auto.commit.enable",
    "enable.auto.offset.store",
    "enable.partition.eof",
    "message.max.bytes",
    "transactional.id",
    "plugin.library.paths",
    "queue.buffering.max.kbytes",
    "queue.buffering.max.messages",
];

pub(crate) fn descriptor() -> ServiceDescriptor {
    static DECLARED: LazyLock<Vec<Property>> = LazyLock::new(|| {
        let limits = [ISOLATION, POLL_RECORDS, TIMEOUT, METADATA_WAIT, ACK_WAIT];
        let aws = [unsupported("AWS Role Source", ONLY).default("DEFAULT_PROFILE")];
        [&[SERVERS, PROTOCOL], &limits[..], SECURITY, &aws].concat()
    });
    ServiceDescriptor {
        type_name: "org.apache.nifi.kafka.service.Kafka3ConnectionService",
        description: "Says where a Kafka cluster is, and how to log in to it.",
        properties: Properties { declared: &DECLARED, dynamic: Some(ADDED) },
        provides: &[INTERFACE],
        enable: Arc::new(|context| {
            Ok(Arc::new(Connection::read(Form { context: &*context, declared: &DECLARED })?))
        }),
    }
}

#[derive(Clone)]
pub(crate) struct Connection {
    settings: BTreeMap<String, String>,
    /// Those that the flow added, which hold over all others.
    added: BTreeMap<String, String>,
    /// What a topic's name follows in provenance.
    pub(crate) uri: String,
    pub(crate) reads_committed: bool,
    pub(crate) poll_records: usize,
    pub(crate) timeout: Duration,
    pub(crate) metadata_wait: Duration,
    pub(crate) ack_wait: Duration,
}

impl Service for Connection {}

impl Connection {
    /// A processor's, from its service or from its own properties.
    pub(crate) fn of(form: Form<'_>) -> Result<Self, ProcessError> {
        if form.find(&SERVICE).is_none() {
            return Self::read(form);
        }
        let service = form.context.service(SERVICE.name).and_then(|it| it.get::<Self>().cloned());
        service.ok_or_else(|| form.refuse(&SERVICE, "it must refer to a Kafka connection service"))
    }

    fn read(form: Form<'_>) -> Result<Self, ProcessError> {
        let (servers, protocol) = (form.get::<String>(&SERVERS)?, form.get::<String>(&PROTOCOL)?);
        let uri = format!("{protocol}://{}/", servers.replace(' ', ""));
        let mut settings = vec![(SERVERS.name, servers), ("client.id", "stoplog".to_owned())];
        // It also sets the pause between the first broker's answer and the next connection.
        settings.push(("reconnect.backoff.ms", "20".to_owned()));
        if protocol.starts_with("SASL") {
            let mechanism = form.optional::<String>(&MECHANISM)?.filter(|it| it != "GSSAPI");
            let mechanism = mechanism.ok_or_else(|| form.refuse(&MECHANISM, ONLY))?;
            settings.push((MECHANISM.name, mechanism));
            settings.extend([(USER.name, form.get(&USER)?), (PASSWORD.name, form.get(&PASSWORD)?)]);
        }
        let service = form.context.service(form.name(&TLS)).filter(|_| protocol.ends_with("SSL"));
        if let Some(tls) = service.as_ref().and_then(|it| it.get::<SslContext>()) {
            if tls.refuses_tls12() {
                return Err(form.refuse(&TLS, "Kafka's client cannot insist on TLSv1.3"));
            }
            let pem = tls.pem().clone();
            settings.extend(pem.trusted.map(|trusted| ("ssl.ca.pem", trusted)));
            if let Some((key, chain)) = pem.identity {
                settings.extend([("ssl.key.pem", key), ("ssl.certificate.pem", chain)]);
            }
        }
        // The OpenSSL that is built in looks for the system's certificates only where it was built.
        if !["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|it| std::env::var_os(it).is_some()) {
            settings.push(("ssl.ca.location", "probe".to_owned()));
        }
        settings.push((PROTOCOL.name, protocol));

        let mut added = BTreeMap::new();
        for (name, value) in form.context.dynamic_properties() {
            if RESERVED.contains(&name.trim_start_matches("topic.")) {
                return Err(ProcessError::property(&name, "Stoplog sets this itself"));
            }
            let value = value.evaluate(None)?.into_owned();
            let known = ClientConfig::new().set(&name, &value).create_native_config();
            known.map_err(|error| ProcessError::property(&name, reason(&error)))?;
            added.insert(name, value);
        }
        Ok(Self {
            settings: settings.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            added,
            uri,
            reads_committed: form.get::<String>(&ISOLATION)? == "read_committed",
            poll_records: form.get(&POLL_RECORDS)?,
            timeout: form.period(&TIMEOUT)?,
            metadata_wait: form.period(&METADATA_WAIT)?,
            ack_wait: form.period(&ACK_WAIT)?,
        })
    }

    pub(crate) fn set(&mut self, name: &str, value: impl ToString) {
        self.settings.insert(name.to_owned(), value.to_string());
    }

    /// A producer or a consumer, which connects in the background.
    pub(crate) fn open<C: ClientContext, T: FromClientConfigAndContext<C>>(
        &self,
        context: C,
        log_level: RDKafkaLogLevel,
    ) -> Result<T, ProcessError> {
        let mut config = ClientConfig::from_iter(self.settings.clone());
        config.extend(self.added.clone());
        config.set_log_level(log_level).set("log_level", (log_level as u8).to_string());
        config.create_with_context(context).map_err(|error| ProcessError::Failed(reason(&error)))
    }
}

/// Without the value of a setting, which may be a secret.
pub(crate) fn reason(error: &KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, description, ..) => description.clone(),
        _ => error.to_string(),
    }
}

/// What a client last had to say about its brokers. The error of a message or a request is often
/// just that its time ran out.
#[derive(Default)]
pub(crate) struct Trouble(Mutex<Option<(bool, String)>>);

impl Trouble {
    pub(crate) fn note(&self, error: &KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, BrokerTransportFailure, Resolve};
        let (code, mut known) = (error.rdkafka_error_code(), self.0.lock());
        // One broker that is down must not hide that the others refuse the login.
        let is_telling = !matches!(code, Some(BrokerTransportFailure | Resolve));
        if code != Some(AllBrokersDown) && known.as_ref().is_none_or(|it| is_telling >= it.0) {
            *known = Some((is_telling, reason.to_owned()));
        }
    }

    pub(crate) fn take(&self) -> Option<String> {
        self.0.lock().take().map(|(_, reason)| reason)
    }
}
