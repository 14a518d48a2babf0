//! `control/` in etcd-manager's backup store. A restart can bring a new leader, which acts on what is there.

use jiff::Timestamp;

use super::Obstacle;
use crate::host::process::Process;
use crate::remote::objects::{self, Object};
use crate::remote::quote;
use crate::token::{CallError, Handle, Token};
use crate::watch::backup::config::Backup;

const FOLDER: &str = "control/";
const SPEC: &str = "control/etcd-cluster-spec";
const CREATED: &str = "control/etcd-cluster-created";

#[derive(Default)]
struct Control {
    is_created: bool,
    spec_written: Option<Timestamp>,
    first_command: Option<String>,
}

pub async fn check(backup: &Backup, handle: Option<&Handle>, process: Process) -> Result<(), Obstacle> {
    let list = async |token: Option<&Token>| {
        let mut control = Control::default();
        // With nothing in control/, `url` may be the folder above a cluster's, so all of it is searched.
        for folder in [FOLDER, ""] {
            let mut is_empty = true;
            let add = |object: &Object| {
                is_empty = false;
                control.add(object);
            };
            objects::visit(&backup.location, folder, token.map(Token::access), add).await?;
            if !is_empty {
                break;
            }
        }
        Ok(control)
    };
    let listing = match handle {
        Some(handle) => handle.call(async |token| list(Some(token)).await).await,
        None => list(None).await.map_err(CallError::from),
    };
    let control = listing.map_err(|error| {
        Obstacle::new(format!("{FOLDER} cannot be checked: {error}"), "See `hostkeel status backup`")
    })?;
    control.judge(&backup.location.to_string(), process.started.to_timestamp())
}

impl Control {
    fn add(&mut self, object: &Object) {
        self.is_created |= object.name == CREATED && object.size > 0;
        if object.name == SPEC && object.size > 0 {
            self.spec_written = Some(object.modified);
        }
        if self.first_command.is_none() && may_be_a_command(object) {
            self.first_command = Some(quote(&object.name, &[]));
        }
    }

    fn judge(&self, store: &str, process_started: Timestamp) -> Result<(), Obstacle> {
        let (cause, hint) = match (&self.first_command, self.is_created, self.spec_written) {
            (Some(name), ..) => (
                format!("{name} is queued in {store}, and could start a restore"),
                "See `etcd-manager-ctl list-commands`; run that command on purpose, or delete it",
            ),
            (None, false, _) => (
                format!("{CREATED} is missing or empty in {store}, so etcd-manager could wipe the cluster"),
                "Check that kops_backup is its --backup-store; if so, put that file back before any restart",
            ),
            (None, true, None) => (
                format!(
                    "{SPEC} is missing or empty in {store}, so a new leader would not manage the cluster"
                ),
                "Run `kops update cluster`, which writes it",
            ),
            (None, true, Some(written)) if written > process_started => (
                format!("{SPEC} in {store} is newer than the process, and a restart would apply it"),
                "Finish the update with `kops rolling-update cluster`, or restart it by hand to apply the spec",
            ),
            (None, true, Some(_)) => return Ok(()),
        };
        Err(Obstacle::new(cause, hint))
    }
}

/// An unknown object counts as a command. Some stores mark folders with empty ones.
fn may_be_a_command(object: &Object) -> bool {
    let starts = object.name.match_indices(FOLDER).map(|(at, _)| object.name.split_at(at));
    starts.filter(|(above, _)| above.is_empty() || above.ends_with('/')).any(|(_, name)| {
        name.ends_with("/_command.json") || (object.size > 0 && ![SPEC, CREATED].contains(&name))
    })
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
            let object = Object::new(name.into(), size, None);
            assert_eq!(may_be_a_command(&object), expected, "{name}");
        }
    }
}
