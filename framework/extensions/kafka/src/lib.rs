//! Stoplog's Kafka processors, on librdkafka and under NiFi's names: PublishKafka and ConsumeKafka
//! with Kafka3ConnectionService, and their `_2_6` forms, which need no service.
//!
//! ```
//! let mut registry = stoplog_api::ExtensionRegistry::default();
//! stoplog_kafka::register(&mut registry);
//! assert!(registry.processor("PublishKafka_2_6").is_some());
//! ```

mod connection;
mod consume;
mod form;
mod publish;

use stoplog_api::ExtensionRegistry;

/// The attribute that holds a message's key.
const KEY: &str = "kafka.key";
/// The attribute that is `true` for a message without a value.
const TOMBSTONE: &str = "kafka.tombstone";

/// Adds this crate's processors and its service.
pub fn register(registry: &mut ExtensionRegistry) {
    registry.add_service(connection::descriptor());
    for processor in publish::descriptors().into_iter().chain(consume::descriptors()) {
        registry.add_processor(processor);
    }
}
