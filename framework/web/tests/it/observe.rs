//! Status, diagnostics, metrics and alerts.
