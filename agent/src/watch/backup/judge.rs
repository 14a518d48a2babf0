//! What a listing means, and when to make the next.

use std::time::Duration;

use jiff::Timestamp;

use super::tally::Tally;
use crate::duration::{SECOND, human};
use crate::health::{Reason, Verdict};
use crate::remote::objects::{Location, Object};
use crate::remote::{Error, quote};
use crate::text::bytes;
use crate::token::CallError;
use crate::watch::backup::config::Backup;

const FIRST_RETRY: Duration = Duration::from_secs(5);

type Seen = Result<Tally, CallError>;

pub fn judge(config: &Backup, seen: &Seen, now: Timestamp) -> Verdict {
    let store = &config.location;
    let tally = match seen {
        Ok(tally) => tally,
        Err(error) => return judge_failure(store, error),
    };
    let Some(newest) = tally.newest() else {
        let hint = "Check `url` and `match`, then read the log of the program that writes the backups";
        return Verdict::new(Reason::NoBackups, format!("{store} holds no backup{}", left_out(tally)), hint);
    };
    let (name, age) = (quote(&newest.name, &[]), age(newest, now));
    if newest.size == 0 {
        let message =
            format!("the newest backup in {store}, {name}, is a large object whose segments are gone");
        return Verdict::new(
            Reason::Corrupt,
            message,
            "Take a new backup, and find out what deleted the segments",
        );
    }
    if age <= config.max_age {
        let size =
            tally.data_of(newest).map(|data| format!(" and has {}", bytes(data.size))).unwrap_or_default();
        return Verdict::ok(format!("the newest backup, {name}, is {} old{size}", human(age)));
    }
    let message = format!(
        "the newest backup in {store}, {name}, is {} old; max_age is {}",
        human(age),
        human(config.max_age)
    );
    let hint = match config.token {
        Some(_) => {
            "The store takes the agent's token, so read the uploader's log: one that logs in once needs a restart"
        }
        None => "Read the log of the program that writes the backups",
    };
    Verdict::new(Reason::Stale, message, hint)
}

pub fn no_snapshot(store: &Location) -> Verdict {
    let hint = "Check `url` and `match`, and that the program which writes the backups takes full snapshots";
    Verdict::new(Reason::NoBackups, format!("{store} holds no full snapshot, only deltas or notes"), hint)
}

/// Joins the verdict on the newest backup's age with that on a backup's content, if that was checked.
pub fn with_content(age: Verdict, content: Option<Verdict>) -> Verdict {
    match (age.reason, content) {
        (Reason::Ok, None) => Verdict::ok(age.message + "; its content was not checked"),
        (Reason::Ok, Some(Verdict { reason: Reason::Ok, message, .. })) => {
            Verdict::ok(age.message + "; " + &message)
        }
        (Reason::Ok, Some(content))
        | (Reason::Corrupt, Some(content @ Verdict { reason: Reason::Corrupt, .. })) => content,
        (_, None | Some(Verdict { reason: Reason::Pending, .. })) => age,
        (_, Some(content)) => Verdict::worst([content, age.clone()]).unwrap_or(age),
    }
}

fn judge_failure(store: &Location, error: &CallError) -> Verdict {
    let message = format!("cannot list {store}: {error}");
    match (store, error) {
        (Location::Blob { .. }, CallError::Remote(error)) if error.is_refusal() => {
            let hint = "Give the VM's identity the role Storage Blob Data Reader, and check the account's \
                        firewall and the token's `resource`";
            Verdict::new(Reason::Denied, message, hint)
        }
        (Location::S3 { .. }, CallError::Remote(error)) if error.is_refusal() => {
            let hint = "Check the key in `credentials`, that it may list the bucket, `region`, and this host's clock";
            Verdict::new(Reason::Denied, message, hint)
        }
        (_, CallError::Remote(error)) if error.is_refusal() => {
            let hint = "Give the token's user a role that Swift accepts in this project, or a read ACL on the container";
            Verdict::new(Reason::Denied, message, hint)
        }
        (_, CallError::Remote(Error::Status { status: 404, .. })) => {
            Verdict::new(Reason::NoBackups, message, "Check the name of the container or bucket in `url`")
        }
        (Location::Directory(_), CallError::Remote(Error::Absent(_))) => {
            Verdict::new(Reason::NoBackups, message, "Check the directory in `url`, and that it is mounted")
                .may_yet_arrive()
        }
        (Location::Directory(_), _) => error.check_failed("Check the directory's permissions, and its disk"),
        (_, CallError::Remote(Error::Status { status: 429 | 498 | 500.., .. })) => {
            error.check_failed("The store is busy or failing; the agent tries again as soon as it allows")
        }
        (Location::S3 { .. }, _) => error
            .check_failed("Check `credentials`, `endpoint` and `ca`, and that this host can reach the store"),
        (Location::Blob { .. } | Location::Swift { .. }, _) => {
            error.check_failed("Check `url` and `ca`, and that this host can reach the store")
        }
    }
}

fn left_out(tally: &Tally) -> String {
    let causes = [
        (tally.unmatched, "outside `match`"),
        (tally.empty, "empty"),
        (tally.control, "under control/"),
        (tally.unfinished, "unfinished"),
        (tally.undated, "with no valid date"),
        (tally.future, "dated in the future"),
    ];
    let counts =
        causes.iter().filter(|(count, _)| *count > 0).map(|(count, cause)| format!("{count} {cause}"));
    match counts.collect::<Vec<_>>().join(", ") {
        counts if counts.is_empty() => counts,
        counts => format!("; objects that do not count: {counts}"),
    }
}

pub fn age(object: &Object, now: Timestamp) -> Duration {
    now.duration_since(object.modified).try_into().unwrap_or_default()
}

/// How long to wait for the next listing, after `failures` of them in a row.
pub fn pause(config: &Backup, seen: &Seen, failures: u32, now: Timestamp) -> Duration {
    let (sooner, demanded) = match seen {
        // Only a listing can tell a stale backup from one that has been followed by another.
        Ok(tally) => {
            let left = tally.newest().and_then(|newest| config.max_age.checked_sub(age(newest, now)));
            (left.map(|left| left + SECOND), None)
        }
        Err(CallError::Remote(error)) => {
            let retry = failures.checked_sub(1).map(|earlier| FIRST_RETRY * (1 << earlier.min(16)));
            (retry, error.retry_after())
        }
        Err(CallError::NoToken(_)) => (None, None),
    };
    sooner.unwrap_or(Duration::MAX).min(config.every).max(demanded.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::duration::MINUTE;

    const NOW: Timestamp = Timestamp::constant(1_000_000, 0);

    fn config() -> Backup {
        let location = Location::Swift { container: "c".into(), prefix: "p/".into(), ca: None };
        Backup {
            location,
            token: Some("t".into()),
            pattern: None,
            max_age: 45 * MINUTE,
            every: 5 * MINUTE,
            verify: false,
            verify_every: MINUTE,
            etcd: None,
        }
    }

    fn aged(seconds: i64) -> Seen {
        let (mut tally, modified) = (Tally::default(), Timestamp::from_second(NOW.as_second() - seconds));
        tally.add(&Object::new("b".into(), 1, modified.ok()), None, NOW);
        Ok(tally)
    }

    fn answer(status: u16, retry_after: Option<Duration>) -> Seen {
        Err(Error::Status { service: "Swift", status, detail: "its words".into(), retry_after }.into())
    }

    #[test]
    fn each_listing_has_its_reason() {
        for (seen, reason, words) in [
            (aged(2700), Reason::Ok, "45m old and has 1 byte"),
            (aged(-3), Reason::Ok, "0s old"),
            (aged(2701), Reason::Stale, "swift://c/p/"),
            (
                Ok(Tally { empty: 2, control: 1, ..Tally::default() }),
                Reason::NoBackups,
                "2 empty, 1 under control/",
            ),
            (answer(401, None), Reason::Denied, "401: its words"),
            (answer(403, None), Reason::Denied, "403: its words"),
            (answer(404, None), Reason::NoBackups, "404"),
            (answer(503, None), Reason::CheckFailed, "503"),
            (Err(Error::Absent("no ca.pem".into()).into()), Reason::CheckFailed, "ca.pem"),
            (Err(CallError::NoToken("t".into())), Reason::CheckFailed, "token:t"),
        ] {
            let verdict = judge(&config(), &seen, NOW);
            assert!(verdict.reason == reason && verdict.message.contains(words), "{verdict:?}");
        }
    }

    #[test]
    fn the_next_listing_comes_as_a_backup_turns_stale_and_never_at_once() {
        for (seen, failures, seconds) in [
            (aged(0), 0, 300),
            (aged(2600), 0, 101),
            (aged(2700), 0, 1),
            (aged(2701), 0, 300),
            (answer(403, None), 0, 300),
            (answer(503, None), 1, 5),
            (answer(503, None), 3, 20),
            (answer(503, None), u32::MAX, 300),
            (answer(429, Some(10 * MINUTE)), 1, 600),
        ] {
            assert_eq!(pause(&config(), &seen, failures, NOW).as_secs(), seconds, "{seen:?}");
        }
    }
}
