//! The built-in map cache, and the processors that use it.
//!
//! NiFi's cache is a server and a client on a socket. Here a client finds its server in the flow
//! by the port, and the entries are the server's state, so they commit with the FlowFiles.

mod detect_duplicate;
mod map;
mod notify;
mod put_and_fetch;
mod signal;
mod wait;

use std::borrow::Cow;
use std::sync::Arc;

use stoplog_api::PropertyKind::{self, Integer, PortOf};
use stoplog_api::{
    DataSize, ExtensionRegistry, FlowFile, ProcessError, Properties,
    PropertyDescriptor as Property, Service, ServiceDescriptor, ServiceHandle,
};
use stoplog_kit::property::{COUNT, choice, with_default, without_effect};
use stoplog_kit::{Context, Value};

use map::{Eviction, Limits, Map};

const SERVER: &str = "MapCacheServer";
const CLIENT: &str = "DistributedMapCacheClient";
const SERVER_PORT: &str = "Server Port";
const ENTRIES: &str = "Maximum Cache Entries";
const EVICTION: &str = "Eviction Strategy";
const LRU: &str = "Least Recently Used";
const FIFO: &str = "First In, First Out";
const ENTRY_SIZE: &str = "Maximum Read Size";

const CACHE: Property = Property::new(
    "Distributed Cache Service",
    PropertyKind::Service(CLIENT),
    "The client of the cache.",
)
.required()
.formerly(&["distributed-cache-service"]);
const TLS: Property =
    without_effect("SSL Context Service", "Has no effect, as there is no socket.");

const SERVER_PROPERTIES: &[Property] = &[
    with_default(
        "Port",
        Integer(0, 65535),
        "4557",
        "The number by which clients name this cache. Nothing listens on it.",
    ),
    TLS,
    with_default(
        ENTRIES,
        COUNT,
        "10000",
        "Beyond this many entries, one is evicted for each new one.",
    ),
    choice(
        EVICTION,
        &["Least Frequently Used", LRU, FIFO],
        "Which entry that is. Frequency is approximate: each use, up to three, spares an entry once.",
    ),
    without_effect("Persistence Directory", "Has no effect, as the cache is always durable."),
    with_default(ENTRY_SIZE, PropertyKind::DataSize, "1 MB", "The largest value.")
        .formerly(&["maximum-read-size"]),
];

const CLIENT_PROPERTIES: &[Property] = &[
    without_effect("Server Hostname", "Has no effect, as the server is in the same flow."),
    with_default(
        SERVER_PORT,
        PortOf(SERVER),
        "4557",
        "The `Port` of a MapCacheServer anywhere in the flow.",
    ),
    TLS,
    without_effect("Communications Timeout", "Has no effect, as there is no socket."),
];

impl Service for Limits {}

/// Holds the server.
struct Client(Option<ServiceHandle>);

impl Service for Client {}

pub(crate) fn register(registry: &mut ExtensionRegistry) {
    let server = ServiceDescriptor {
        type_name: "org.apache.nifi.distributed.cache.server.map.MapCacheServer",
        description: "A durable map for DetectDuplicate, Wait, Notify and the two map cache \
            processors. Its entries are its state: they commit with the FlowFiles, so a crash \
            cannot make a FlowFile its own duplicate or count a signal twice.\n\n\
            Entries are held in memory, at about 500 bytes plus the value. They are also evicted \
            once they take an eighth of `stoplog.memory.budget`, which is logged. In NiFi 1 it \
            is named DistributedMapCacheServer.",
        properties: Properties { declared: SERVER_PROPERTIES, dynamic: None },
        provides: &[SERVER],
        enable: Arc::new(|context| {
            let eviction = match context.parse_required::<String>(EVICTION)?.as_str() {
                LRU => Eviction::LeastRecent,
                FIFO => Eviction::Oldest,
                _ => Eviction::LeastFrequent,
            };
            let value = context.parse_required::<DataSize>(ENTRY_SIZE)?.bytes();
            Ok(Arc::new(Limits { entries: context.parse_required(ENTRIES)?, value, eviction }))
        }),
    };
    let client = ServiceDescriptor {
        type_name: "org.apache.nifi.distributed.cache.client.MapCacheClientService",
        description: "Gives processors a MapCacheServer of the same flow. A server outside the \
            node cannot be used. In NiFi 1 it is named DistributedMapCacheClientService.",
        properties: Properties { declared: CLIENT_PROPERTIES, dynamic: None },
        provides: &[CLIENT, "AtomicDistributedMapCacheClient"],
        enable: Arc::new(|context| Ok(Arc::new(Client(context.service(SERVER_PORT))))),
    };
    registry.add_former_name(
        "org.apache.nifi.distributed.cache.server.map.DistributedMapCacheServer",
        server.type_name,
    );
    registry.add_former_name(
        "org.apache.nifi.distributed.cache.client.DistributedMapCacheClientService",
        client.type_name,
    );
    registry.add_service(server);
    registry.add_service(client);
    let processors = [detect_duplicate::descriptor(), notify::descriptor(), wait::descriptor()];
    processors
        .into_iter()
        .chain(put_and_fetch::descriptors())
        .for_each(|it| registry.add_processor(it));
}

fn open(context: &Context) -> Result<Map, ProcessError> {
    let server = context.service(CACHE.name).and_then(|client| client.get::<Client>()?.0.clone());
    let map = server.and_then(|server| Some(Map::new(context, *server.get::<Limits>()?, server)));
    map.ok_or_else(|| ProcessError::property(CACHE.name, "it leads to no MapCacheServer"))
}

/// The key for a FlowFile.
fn key<'a>(
    name: &str,
    value: &'a Value,
    flowfile: &'a FlowFile,
) -> Result<Cow<'a, str>, ProcessError> {
    let key = value.evaluate(Some(flowfile))?;
    if key.trim().is_empty() {
        Err(ProcessError::property(name, "it is blank for this FlowFile"))
    } else {
        Ok(key)
    }
}
