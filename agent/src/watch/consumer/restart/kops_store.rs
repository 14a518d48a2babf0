//! etcd-manager's queue of commands. A new leader runs it, so a restart could start a restore.

use super::Obstacle;
use crate::remote::objects::{self, Object};
use crate::remote::quote;
use crate::token::{CallError, Handle, Token};
use crate::watch::backup::config::Backup;

const FOLDER: &str = "control/";

/// What every cluster keeps there.
const PERMANENT: [&str; 2] = ["control/etcd-cluster-spec", "control/etcd-cluster-created"];

pub async fn check_queue_is_empty(backup: &Backup, handle: Option<&Handle>) -> Result<(), Obstacle> {
    let first_queued = async |token: Option<&Token>| {
        let mut queued = None;
        // With nothing in control/, `url` may be the folder above a cluster's, so all of it is searched.
        for folder in [FOLDER, ""] {
            let mut is_empty = true;
            let note = |object: &Object| {
                is_empty = false;
                if queued.is_none() && may_be_a_command(object) {
                    queued = Some(quote(&object.name, &[]));
                }
            };
            objects::visit(&backup.location, folder, token.map(Token::access), note).await?;
            if !is_empty {
                break;
            }
        }
        Ok(queued)
    };
    let listing = match handle {
        Some(handle) => handle.call(async |token| first_queued(Some(token)).await).await,
        None => first_queued(None).await.map_err(CallError::from),
    };
    match listing {
        Ok(None) => Ok(()),
        Ok(Some(name)) => Err(Obstacle::new(
            format!("{name} is queued in {}, and could start a restore", backup.location),
            "See `etcd-manager-ctl list-commands`; run that command on purpose, or delete it",
        )),
        Err(error) => Err(Obstacle::new(
            format!("{FOLDER} cannot be checked for a queued restore: {error}"),
            "See `hostkeel status backup`",
        )),
    }
}

/// An unknown object counts as a command. Some stores mark folders with empty ones.
fn may_be_a_command(object: &Object) -> bool {
    let starts = object.name.match_indices(FOLDER).map(|(at, _)| object.name.split_at(at));
    starts
        .filter(|(above, _)| above.is_empty() || above.ends_with('/'))
        .any(|(_, name)| name.ends_with("/_command.json") || (object.size > 0 && !PERMANENT.contains(&name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_permanent_files_and_folder_marks_are_harmless() {
        for (name, size, expected) in [
            ("control/etcd-cluster-spec", 50, false),
            ("control/etcd-cluster-created", 30, false),
            ("control/2026-03-01T10:00:00Z-000000", 0, false),
            ("control/2026-03-01T10:00:00Z-000000/_command.json", 0, true),
            ("control/something-new", 1, true),
            ("main/control/etcd-cluster-spec", 50, false),
            ("main/control/2026-03-01T10:00:00Z-000000/_command.json", 9, true),
            ("main/2026-03-01T10:00:00Z-000000/etcd.backup.gz", 9, false),
            ("no-control/etcd.backup.gz", 9, false),
        ] {
            let object = Object { name: name.into(), size, modified: jiff::Timestamp::UNIX_EPOCH };
            assert_eq!(may_be_a_command(&object), expected, "{name}");
        }
    }
}
