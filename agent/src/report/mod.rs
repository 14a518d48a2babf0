//! Views of the conditions: the log, systemd, metrics and the operator's hook.

pub mod log;
pub mod metrics;
pub mod on_condition;
pub mod systemd;
