//! Stoplog's processors for PostgreSQL, MySQL, MariaDB and SQLite, under NiFi's names:
//! DBCPConnectionPool, PutDatabaseRecord, PutSQL, ExecuteSQL and ExecuteSQLRecord.
//!
//! ```
//! use stoplog_api::ExtensionRegistry;
//! use stoplog_testing::Setup;
//!
//! let (mut registry, mut setup) = (ExtensionRegistry::default(), Setup::default());
//! stoplog_database::register(&mut registry);
//! let pool = registry.service("DBCPConnectionPool").ok_or("not registered")?;
//! setup.enable("pool", pool, &[("Database Connection URL", "jdbc:sqlite::memory:")])?;
//!
//! let execute = registry.processor("ExecuteSQL").ok_or("not registered")?;
//! let runner = setup.start(execute, &[("Database Connection Pooling Service", "pool")])?;
//! let result = runner.process(&[], "SELECT 1 AS one").take_one("success");
//! assert_eq!(result.attribute("executesql.row.count"), Some("1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod arguments;
mod driver;
mod error;
mod execute;
mod fit;
mod pool;
mod put_record;
mod put_sql;
mod sink;
mod sql;
mod table;
mod time;

use stoplog_api::ExtensionRegistry;

/// Adds this crate's processors and services.
pub fn register(registry: &mut ExtensionRegistry) {
    pool::descriptors().into_iter().for_each(|service| registry.add_service(service));
    execute::descriptors().into_iter().for_each(|processor| registry.add_processor(processor));
    registry.add_processor(put_record::descriptor());
    registry.add_processor(put_sql::descriptor());
}
