//! Stoplog's engine: configuration, queues, process sessions and scheduling.
