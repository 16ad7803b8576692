//! A durable keyed log with deltas, group commit and a bounded journal.
