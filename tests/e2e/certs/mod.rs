//! `[cert.*]`, with certificates made on the spot. `control_plane` has kubeadm's own.

mod files;
mod programs;

use std::time::Duration;

const SUBJECT: &str = "cert:main";
const HOUR: Duration = Duration::from_secs(3600);
const YEAR: Duration = Duration::from_secs(365 * 86400);

/// `every` is an hour, so only events and the certificates' own dates bring a check.
fn section(paths: &[&str]) -> String {
    format!("[cert.main]\npaths = {paths:?}\n")
}
