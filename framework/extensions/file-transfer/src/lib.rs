#![doc = include_str!("../README.md")]

mod fetch;
mod ftp;
mod get;
mod list;
mod path;
mod put;
mod remote;
mod server;
mod sftp;
mod survey;

use stoplog_api::ExtensionRegistry;

/// Adds this crate's processors.
pub fn register(registry: &mut ExtensionRegistry) {
    for protocol in [&sftp::SFTP, &ftp::FTP] {
        for describe in [get::descriptor, list::descriptor, fetch::descriptor, put::descriptor] {
            registry.add_processor(describe(protocol));
        }
    }
}
