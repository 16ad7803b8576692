//! Stoplog's HTTP processors, under NiFi's names: ListenHTTP.
//!
//! ```
//! use std::io::{Read, Write};
//! use stoplog_api::ExtensionRegistry;
//! use stoplog_testing::TestRunner;
//!
//! let mut registry = ExtensionRegistry::default();
//! stoplog_http::register(&mut registry);
//! let listen = registry.processor("ListenHTTP").ok_or("not registered")?;
//! let runner = TestRunner::start(listen, &[("Listening Port", "0")])?;
//!
//! let url = runner.observed().urls.remove(0);
//! let mut client = std::net::TcpStream::connect(url.split('/').nth(2).ok_or("no address")?)?;
//! client.write_all(b"POST /contentListener HTTP/1.0\r\nContent-Length: 5\r\n\r\nhello")?;
//! let mut answer = String::new();
//! client.read_to_string(&mut answer)?;
//! assert!(answer.contains("200 OK"));
//! assert_eq!(runner.take("success")[0].content, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod listen;

pub use listen::ListenLimits;
use stoplog_api::ExtensionRegistry;

/// Adds this crate's processors.
pub fn register(registry: &mut ExtensionRegistry) {
    register_with(registry, ListenLimits::default());
}

/// Like [`register`], with other limits for each ListenHTTP.
pub fn register_with(registry: &mut ExtensionRegistry, limits: ListenLimits) {
    registry.add_processor(listen::descriptor(limits));
}
