//! Reads, checks and writes Stoplog flows.
