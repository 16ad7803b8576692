//! NiFi's Expression Language, compiled once.
