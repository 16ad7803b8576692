//! Stoplog's HTTP processors, under NiFi's names: ListenHTTP, InvokeHTTP, HandleHttpRequest and
//! HandleHttpResponse, with the SSL context services, which other crates can use as [`SslContext`].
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

mod headers;
mod invoke;
mod listen;
mod tls;

pub use listen::ListenLimits;
use stoplog_api::ExtensionRegistry;
pub use tls::{ClientCertificates, Pem, SslContext};

/// Adds this crate's processors and services.
pub fn register(registry: &mut ExtensionRegistry) {
    register_with(registry, ListenLimits::default());
}

/// Like [`register`], with other limits for each ListenHTTP and HandleHttpRequest.
pub fn register_with(registry: &mut ExtensionRegistry, limits: ListenLimits) {
    registry.add_processor(invoke::descriptor());
    registry.add_processor(listen::descriptor(limits));
    registry.add_processor(listen::exchange::request::descriptor(limits));
    registry.add_processor(listen::exchange::response::descriptor());
    registry.add_service(listen::exchange::map::descriptor());
    tls::descriptors().into_iter().for_each(|service| registry.add_service(service));
}
