//! Every setting that has a key. One entry makes the field, its default, its line in
//! `stoplog config check` and its row in `docs/settings.md`.

use std::path::PathBuf;

use stoplog_api::{DataSize, SizeLimits, TimePeriod};

use super::history::{Names, Percentage};
use super::table::settings;
use super::{SecretSetting, UrlSetting};
use super::{SensitiveAlgorithm, SensitiveKey};

pub(super) const SWAP_BUDGET: &str = "nifi.queue.metadata.heap.swap.budget";
pub(super) const MAX_JOURNAL: &str = "nifi.flowfile.repository.checkpoint.max.journal.size";
pub(super) const CHECKPOINT_INTERVAL: &str = "nifi.flowfile.repository.checkpoint.interval";
pub(super) const CONTENT_DIRECTORY: &str = "nifi.content.repository.directory.default";
pub(super) const PROVENANCE_DIRECTORY: &str = "nifi.provenance.repository.directory.default";
pub(super) const PROVENANCE_TIME: &str = "nifi.provenance.repository.max.storage.time";
pub(super) const PROVENANCE_SIZE: &str = "nifi.provenance.repository.max.storage.size";
pub(super) const EXPORT_INTERVAL: &str = "stoplog.provenance.export.interval";
pub(super) const HTTP_HOST: &str = "nifi.web.http.host";
pub(super) const HEADER_SIZE: &str = "nifi.web.max.header.size";
pub(super) const REQUEST_TIMEOUT: &str = "nifi.web.request.timeout";
pub(super) const CERTIFICATE: &str = "nifi.security.keystore.certificate";
pub(super) const PRIVATE_KEY: &str = "nifi.security.keystore.privateKey";
pub(super) const TOKEN_LIFETIME: &str = "stoplog.security.token.lifetime";
pub(super) const MEMORY_BUDGET: &str = "stoplog.memory.budget";
pub(super) const SAMPLE_INTERVAL: &str = "stoplog.status.sample.interval";
pub(super) const SNAPSHOT_FREQUENCY: &str = "nifi.components.status.snapshot.frequency";
pub(super) const WORKERS: &str = "stoplog.scheduler.workers";
pub(super) const AUTO_RESUME: &str = "nifi.flowcontroller.autoResumeState";
pub(super) const NODE_ADDRESS: &str = "nifi.cluster.node.address";
pub(super) const LINKS_PER_NODE: &str = "nifi.cluster.load.balance.connections.per.node";
pub(super) const CLUSTER_TIMEOUT: &str = "nifi.cluster.load.balance.comms.timeout";
pub(super) const CLUSTER_SECRET: &str = "stoplog.cluster.secret";
pub(super) const SENSITIVE_KEY: &str = "nifi.sensitive.props.key";
pub(super) const LEAVE: &str = "stoplog.cluster.leave";
pub(super) const ZOOKEEPER: &str = "nifi.zookeeper.connect.string";
pub(super) const ZOOKEEPER_ROOT: &str = "nifi.zookeeper.root.node";
pub(super) const SESSION_TIMEOUT: &str = "nifi.zookeeper.session.timeout";

settings! {
    /// The journal, its checkpoints and the swap files.
    "nifi.flowfile.repository.directory" => flowfile_directory: PathBuf = "flowfile_repository".into(),
    /// The longest time from a commit to the checkpoint that covers it.
    CHECKPOINT_INTERVAL => checkpoint_interval: TimePeriod = TimePeriod::from_secs(20),
    /// The size of journal that forces a checkpoint, from 4 KB to 1 TB.
    MAX_JOURNAL => max_journal_size: DataSize = DataSize::from_mb(256),
    /// Makes every commit wait for a sync, not only those that answer the outside.
    "nifi.flowfile.repository.always.sync" => always_sync_flowfiles: bool = false,

    /// The content of FlowFiles.
    CONTENT_DIRECTORY => content_directory: PathBuf = "content_repository".into(),
    /// The same as the FlowFile repository's `always.sync`.
    "nifi.content.repository.always.sync" => always_sync_content: bool = false,
    /// Whether content that has left the flow is kept for download and replay.
    "nifi.content.repository.archive.enabled" => archive_enabled: bool = true,
    /// For how long it is kept.
    "nifi.content.repository.archive.max.retention.period" => archive_max_age: TimePeriod = TimePeriod::from_secs(3 * 3600),
    /// How full the archive may make the volume.
    "nifi.content.repository.archive.max.usage.percentage" => archive_max_usage: Percentage = Percentage::new(90),
    /// The space that sources leave free; unset, a tenth of each volume, at most 2 GB.
    "stoplog.storage.reserve" => storage_reserve: Option<DataSize> = None,

    /// The provenance events.
    PROVENANCE_DIRECTORY => provenance_directory: PathBuf = "provenance_repository".into(),
    /// The age at which events go.
    PROVENANCE_TIME => provenance_max_time: TimePeriod = TimePeriod::from_secs(30 * 86_400),
    /// The space that events and their index may take; at least 256 KB.
    PROVENANCE_SIZE => provenance_max_size: DataSize = DataSize::from_gb(10),
    /// The characters that an event keeps of an attribute's value; below 36, 36.
    "nifi.provenance.repository.max.attribute.length" => provenance_max_attribute_length: usize = 65_536,
    /// The attributes, besides `uuid` and `filename`, that can be searched for without a scan.
    "nifi.provenance.repository.indexed.attributes" => provenance_indexed_attributes: Names = Names::default(),
    /// A directory or `s3://bucket/prefix` that events are exported to; unset, they are not. A relative path starts from the working directory.
    "stoplog.provenance.export.target" => export_target: Option<String> = None,
    /// The pause between exports; at least 1 sec.
    EXPORT_INTERVAL => export_interval: TimePeriod = TimePeriod::from_secs(300),
    /// The types of event to export, with commas between; unset, all.
    "stoplog.provenance.export.event.types" => export_types: Names = Names::default(),
    /// The name or identifier of the only component whose events are exported.
    "stoplog.provenance.export.component" => export_component: Option<String> = None,
    /// Attributes that an exported event must have, as `name=value` with commas between.
    "stoplog.provenance.export.attributes" => export_attributes: Names = Names::default(),
    /// The URL of the object storage, if it is not Amazon's.
    "stoplog.provenance.export.s3.endpoint" => export_endpoint: Option<UrlSetting> = None,
    /// Its region; unset, `AWS_REGION` or else `us-east-1`.
    "stoplog.provenance.export.s3.region" => export_region: Option<String> = None,
    /// The access key's id; unset, `AWS_ACCESS_KEY_ID`.
    "stoplog.provenance.export.s3.access.key" => export_access_key: Option<String> = None,
    /// Its secret; unset, `AWS_SECRET_ACCESS_KEY`.
    "stoplog.provenance.export.s3.secret.key" => export_secret_key: Option<SecretSetting> = None,
    /// Whether, with no key, to ask the machine or its container for the credentials of its role.
    "stoplog.provenance.export.s3.use.role" => export_uses_role: bool = false,

    /// The FlowFile metadata in memory over all queues; at least 1 MB.
    MEMORY_BUDGET => memory_budget: DataSize = DataSize::from_mb(256),
    /// The FlowFile metadata that a connection keeps in memory, unless the flow says otherwise.
    SWAP_BUDGET => swap_budget: DataSize = DataSize::from_mb(10),
    /// The count of FlowFiles that fills a connection, unless the flow says otherwise.
    "nifi.queue.backpressure.count" => back_pressure_count: u64 = 10_000,
    /// The size of content that fills a connection, unless the flow says otherwise.
    "nifi.queue.backpressure.size" => back_pressure_size: DataSize = DataSize::from_gb(1),
    /// All attributes of one FlowFile, from 1 KB to 256 MB and at most half the memory budget.
    SizeLimits::ATTRIBUTES_SETTING => max_attributes_size: DataSize = DataSize::from_bytes(SizeLimits::default().attributes),
    /// The attributes, content and framing of one FlowFile; unset, whatever fits the volume.
    SizeLimits::TOTAL_SETTING => max_flowfile_size: Option<DataSize> = None,

    /// The threads that run processors, besides blocked ones; unset, twice the number of cores.
    WORKERS => workers: Option<usize> = None,
    /// How long a processor pauses after an unexpected error.
    "nifi.administrative.yield.duration" => administrative_yield: TimePeriod = TimePeriod::from_secs(30),
    /// How long a processor pauses after a run that found nothing to do.
    "nifi.bored.yield.duration" => bored_yield: TimePeriod = TimePeriod::from_millis(10),
    /// How long a processor has to stop before it is terminated.
    "nifi.flowcontroller.graceful.shutdown.period" => shutdown_grace: TimePeriod = TimePeriod::from_secs(10),
    /// Whether what was running when the node stopped runs again when it starts.
    AUTO_RESUME => auto_resume: bool = true,

    /// The pause between measurements of the repositories, for the status and the alerts; at least 10 ms.
    SAMPLE_INTERVAL => sample_interval: TimePeriod = TimePeriod::from_secs(5),
    /// The pause between the snapshots of the status history; at least 10 ms.
    SNAPSHOT_FREQUENCY => snapshot_frequency: TimePeriod = TimePeriod::from_secs(60),
    /// The most snapshots that the status history keeps, within its 8 MB.
    "nifi.components.status.repository.buffer.size" => snapshot_count: usize = 1440,
    /// A repository's volume with less than this free raises a warning.
    "stoplog.alert.free.space.warning" => alert_free_warning: Percentage = Percentage::new(25),
    /// With less than this free, the alert is critical.
    "stoplog.alert.free.space.critical" => alert_free_critical: Percentage = Percentage::new(10),
    /// A volume that is on course to fill within this time raises an alert.
    "stoplog.alert.fill.time" => alert_fill_time: TimePeriod = TimePeriod::from_secs(3600),
    /// A connection that is under back pressure for longer raises an alert.
    "stoplog.alert.backpressure.time" => alert_back_pressure_time: TimePeriod = TimePeriod::from_secs(600),
    /// A processor with more dead letters than this raises an alert.
    "stoplog.alert.dead.letters" => alert_dead_letters: u64 = 0,
    /// A removed connection with more FlowFiles than this raises an alert.
    "stoplog.alert.orphans" => alert_orphans: u64 = 0,
    /// How long the alert lasts after FlowFiles or provenance events are found to be lost.
    "stoplog.alert.loss.time" => alert_loss_time: TimePeriod = TimePeriod::from_secs(3600),

    /// What sensitive values are encrypted with, of 12 characters or more; unset, a key that the node makes.
    SENSITIVE_KEY => sensitive_key: Option<SensitiveKey> = None,
    /// How they are encrypted; or `NIFI_ARGON2_AES_GCM_256`.
    "nifi.sensitive.props.algorithm" => sensitive_algorithm: SensitiveAlgorithm = SensitiveAlgorithm::Pbkdf2,

    /// The address of the [REST API](rest-api.md); without HTTPS, one on loopback.
    HTTP_HOST => web_host: String = "127.0.0.1".into(),
    /// Its port, or 0 for any; unset, 8080 if that is free.
    "nifi.web.http.port" => http_port: Option<u16> = None,
    /// The port, or 0 for any, on which to serve HTTPS instead.
    "nifi.web.https.port" => https_port: Option<u16> = None,
    /// The address for HTTPS; unset, that for HTTP.
    "nifi.web.https.host" => https_host: Option<String> = None,
    /// Further names by which clients reach the API, as `host` or `host:port` with commas between.
    "nifi.web.proxy.host" => proxy_hosts: Names = Names::default(),
    /// The body of a request to the API.
    "nifi.web.max.content.size" => max_request_size: DataSize = DataSize::from_mb(16),
    /// Its request line and headers, from 8 KB to 1 MB.
    HEADER_SIZE => max_header_size: DataSize = DataSize::from_kb(16),
    /// How long a client may take to send headers or a body, or may leave a reply unread.
    REQUEST_TIMEOUT => request_timeout: TimePeriod = TimePeriod::from_secs(60),
    /// A PKCS12 or JKS file with the key for HTTPS; with neither this nor PEM files, the node signs its own.
    "nifi.security.keystore" => keystore: Option<PathBuf> = None,
    /// Its password.
    "nifi.security.keystorePasswd" => keystore_password: Option<SecretSetting> = None,
    /// A PEM file with the chain of certificates for HTTPS, in place of a keystore.
    CERTIFICATE => certificate_file: Option<PathBuf> = None,
    /// A PEM file with its private key, not encrypted.
    PRIVATE_KEY => private_key_file: Option<PathBuf> = None,
    /// How long a bearer token lasts; at least 1 sec.
    TOKEN_LIFETIME => token_lifetime: TimePeriod = TimePeriod::from_secs(8 * 3600),
    /// The address that listening processors bind; unset, that of the API.
    "stoplog.listen.host" => listen_host: Option<String> = None,

    /// Whether the node is one of a [cluster](cluster.md).
    "nifi.cluster.is.node" => is_cluster_node: bool = false,
    /// What all nodes of the cluster, and nobody else, know: 16 characters or more; unset, they use their key and trust stores.
    CLUSTER_SECRET => cluster_secret: Option<SecretSetting> = None,
    /// The password of a JKS keystore's key, if it is not the keystore's.
    "nifi.security.keyPasswd" => key_password: Option<SecretSetting> = None,
    /// A PKCS12 or JKS file with the certificates by which a node without the secret trusts the others.
    "nifi.security.truststore" => truststore: Option<PathBuf> = None,
    /// Its password.
    "nifi.security.truststorePasswd" => truststore_password: Option<SecretSetting> = None,
    /// A PEM file with those certificates, in its place.
    "nifi.security.truststore.certificate" => trusted_certificates_file: Option<PathBuf> = None,
    /// The host at which the other nodes reach this one, and on which it listens for them; unset, that of the API.
    NODE_ADDRESS => node_address: Option<String> = None,
    /// Takes the place of the node's address, if it is set.
    "nifi.cluster.load.balance.host" => load_balance_host: Option<String> = None,
    /// The port, or 0 for any, for all traffic between nodes.
    "nifi.cluster.load.balance.port" => load_balance_port: u16 = 6342,
    /// The port at which the other nodes reach that one, if it is forwarded from another.
    "stoplog.cluster.advertised.port" => advertised_port: Option<u16> = None,
    /// How many connections can send to one node at the same time, from 1 to 16.
    LINKS_PER_NODE => links_per_node: usize = 2,
    /// How long a node waits for another to read or answer; at least 1 sec.
    CLUSTER_TIMEOUT => cluster_timeout: TimePeriod = TimePeriod::from_secs(30),
    /// The servers of ZooKeeper, as `host:port` with commas between.
    ZOOKEEPER => zookeeper: Option<String> = None,
    /// The path in ZooKeeper under which the cluster keeps its `stoplog` node.
    ZOOKEEPER_ROOT => zookeeper_root: String = "/nifi".into(),
    /// How long a node may be silent before the others take it for dead; at least 1 sec.
    SESSION_TIMEOUT => zookeeper_session_timeout: TimePeriod = TimePeriod::from_secs(10),
    /// How long a node waits for ZooKeeper to answer, and at its start for a first connection.
    "nifi.zookeeper.connect.timeout" => zookeeper_timeout: TimePeriod = TimePeriod::from_secs(10),
    /// Lets the data directory of a cluster's node run alone, and so takes it out of the cluster.
    LEAVE => leaves_cluster: bool = false,
}
