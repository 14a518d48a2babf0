//! The snapshots that RKE2 and k3s take on a schedule.

use std::path::{Path, PathBuf};

use url::Url;

use super::Settings;
use super::schedule::longest_gap;
use crate::node::sections::backup::{verified, with_scheme};
use crate::node::{Layout, Role, Section};

/// `log` is etcd's write-ahead log, which shows that there is an etcd.
pub fn write(layout: &mut Layout, settings: &Settings, db: &Path, log: Option<&Path>) {
    if settings.is_on("etcd-disable-snapshots") {
        return layout.missing("a backup store: etcd-disable-snapshots is set");
    }
    let schedule = settings.text("etcd-snapshot-schedule-cron");
    let gap = longest_gap(schedule.as_deref().unwrap_or("0 */12 * * *"));
    let minutes = gap.map(|gap| gap.as_secs().div_ceil(60));
    let prefix = settings.text("etcd-snapshot-name").unwrap_or("etcd-snapshot".into());
    let finish = |section: Section| {
        // One snapshot may be missed.
        let max_age = minutes.map_or(8 * 24 * 60, |minutes| 2 * minutes + minutes.min(60));
        section
            .text("match", format_args!("{}-*", glob::Pattern::escape(&prefix)))
            .text(
                "max_age",
                if max_age.is_multiple_of(60) { format!("{}h", max_age / 60) } else { format!("{max_age}m") },
            )
            .guess(
                minutes
                    .is_none()
                    .then_some("the schedule cannot be read, so max_age allows for one snapshot a week"),
            )
    };
    let directory = settings.text("etcd-snapshot-dir").map_or(db.join("snapshots"), PathBuf::from);
    let url = Url::from_directory_path(db.parent().unwrap_or(db).join(directory));
    let about =
        "The scheduled snapshots on this server. A new cluster has none until the schedule first runs.";
    let local = Section::new("backup", "local", about).optional("url", url.ok());
    for section in [local].into_iter().chain(bucket(settings)) {
        layout.add(verified(finish(section).found_in(log), layout, "main"));
    }
}

fn bucket(settings: &Settings) -> Option<Section> {
    settings.is_on("etcd-s3").then(|| {
        let bucket = settings.text("etcd-s3-bucket").unwrap_or("BUCKET".into());
        let folder = settings.text("etcd-s3-folder").unwrap_or_default();
        let endpoint = settings.text("etcd-s3-endpoint").filter(|host| host != "s3.amazonaws.com");
        Section::new("backup", "s3", "The snapshots that all servers upload.")
            .role(Role::ForOperator)
            .text("url", format!("s3://{bucket}/{folder}").trim_end_matches('/').to_owned() + "/")
            .optional("endpoint", endpoint.map(with_scheme))
            .optional("region", settings.text("etcd-s3-region"))
            .optional("ca", settings.text("etcd-s3-endpoint-ca"))
            .text("credentials", "/etc/hostkeel/aws-credentials")
            .off(Some("it needs an access key of its own; write the `credentials` file"))
    })
}
