//! What is queued, and provenance.
