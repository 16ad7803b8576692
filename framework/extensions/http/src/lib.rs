//! Stoplog's HTTP processors.
