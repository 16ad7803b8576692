//! Stoplog's file, attribute and routing processors.
