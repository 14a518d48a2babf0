//! The snapshots that RKE2 and k3s take on a schedule.

use std::path::{Path, PathBuf};

use url::Url;

use super::Settings;
use crate::init::draft::{Draft, Section};
use crate::init::sections::backup::{verified, with_scheme};

pub fn write(draft: &mut Draft, settings: &Settings, db: &Path) {
    if settings.is_on("etcd-disable-snapshots") {
        return draft.missing("a backup store: etcd-disable-snapshots is set");
    }
    let schedule = settings.text("etcd-snapshot-schedule-cron");
    let minutes = longest_gap(schedule.as_deref().unwrap_or("0 */12 * * *"));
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
                    .then_some("the schedule is unusual, so max_age allows for one snapshot a week"),
            )
    };
    let directory = settings.text("etcd-snapshot-dir").map_or(db.join("snapshots"), PathBuf::from);
    let url = Url::from_directory_path(db.parent().unwrap_or(db).join(directory));
    let about =
        "The scheduled snapshots on this server. A new cluster has none until the schedule first runs.";
    let local = Section::new("backup", "local", about).optional("url", url.ok());
    for section in [local].into_iter().chain(bucket(settings)) {
        draft.add(verified(finish(section), draft, "main"));
    }
}

fn bucket(settings: &Settings) -> Option<Section> {
    settings.is_on("etcd-s3").then(|| {
        let bucket = settings.text("etcd-s3-bucket").unwrap_or("BUCKET".into());
        let folder = settings.text("etcd-s3-folder").unwrap_or_default();
        let endpoint = settings.text("etcd-s3-endpoint").filter(|host| host != "s3.amazonaws.com");
        Section::new("backup", "s3", "The snapshots that all servers upload.")
            .text("url", format!("s3://{bucket}/{folder}").trim_end_matches('/').to_owned() + "/")
            .optional("endpoint", endpoint.map(with_scheme))
            .optional("region", settings.text("etcd-s3-region"))
            .optional("ca", settings.text("etcd-s3-endpoint-ca"))
            .text("credentials", "/etc/hostkeel/aws-credentials")
            .off(Some("it needs an access key of its own; write the `credentials` file"))
    })
}

/// In minutes, for the usual forms of a cron schedule.
fn longest_gap(schedule: &str) -> Option<u64> {
    let gap = |field: &str, whole: u64| match field.strip_prefix("*/") {
        Some(step) => step.parse().ok().filter(|step| (1..=whole).contains(step)),
        None => Some(if field == "*" { 1 } else { whole }),
    };
    match schedule.split_whitespace().collect::<Vec<_>>()[..] {
        [minute, "*", "*", "*", "*"] => gap(minute, 60),
        [_, hour, "*", "*", "*"] => Some(60 * gap(hour, 24)?),
        ["@hourly"] => Some(60),
        ["@daily" | "@midnight"] => Some(24 * 60),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_schedules_are_understood() {
        for (schedule, expected) in [
            ("0 */12 * * *", Some(720)),
            ("*/15 * * * *", Some(15)),
            ("7 * * * *", Some(60)),
            ("30 2 * * *", Some(1440)),
            ("0 0 * * 0", None),
            ("0 */0 * * *", None),
            ("", None),
        ] {
            assert_eq!(longest_gap(schedule), expected, "{schedule}");
        }
    }
}
