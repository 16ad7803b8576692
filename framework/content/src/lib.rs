//! Stoplog's content repository: streamed, checksummed and packed.
