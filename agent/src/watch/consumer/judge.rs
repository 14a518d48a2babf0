//! A consumer's condition.

use std::time::Duration;

use super::history::Expiry;
use crate::duration::human;
use crate::health::{Fault, Findings, Gauge, Reason};
use crate::host::clock::Uptime;
use crate::host::process::Process;
use crate::token::CallError;
use crate::watch::consumer::config::Consumer;
use crate::watch::consumer::restart::{Obstacle, Progress};

/// IMDS may have no new token until the old one has expired. A restart within this time is on time.
pub const HANDOVER: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Seen {
    pub processes: Vec<Process>,
    /// Of the only process.
    pub expiry: Option<Expiry>,
    /// Of a restart that has begun.
    pub progress: Option<Progress>,
    pub restart_began: Option<Uptime>,
    pub obstacle: Option<Obstacle>,
    /// Whether a process has matched in this boot.
    pub has_run: bool,
    /// Unless the token has a deadline before then.
    pub next_look: Uptime,
}

pub fn judge(config: &Consumer, seen: &Seen, now: Uptime) -> Findings {
    let mut findings = judge_process(config, seen, now).map_or_else(Findings::from, Findings::new);
    findings.is_partial = findings.reasons().contains(&Reason::CheckFailed);
    findings.look_within(seen.next_look - now);
    if let Some(Expiry { earliest, latest, due }) = seen.expiry {
        earliest.inspect(|end| {
            findings.figure(Gauge::ConsumerTokenExpiry, end.to_timestamp().as_second() as f64)
        });
        let deadlines = earliest.into_iter().chain([due, latest, latest + HANDOVER]);
        deadlines.filter(|&point| point > now).for_each(|point| findings.look_within(point - now));
    }
    findings
}

/// A healthy program gets its summary.
fn judge_process(config: &Consumer, seen: &Seen, now: Uptime) -> Result<String, Fault> {
    let command = &config.process;
    let by_hand = "Read the program's log, and restart it by hand; the agent asks no process twice";
    let restarting = |what: &str| {
        // A restart that began in time is no failure. One that began late is no recovery yet.
        let began = seen.restart_began.unwrap_or(now);
        let is_late = seen.expiry.is_some_and(|expiry| expiry.latest + HANDOVER <= began);
        let reason = if is_late { Reason::TokenExpired } else { Reason::TokenExpiring };
        Fault::new(reason, format!("`{command}` is being restarted for a new token: {what}"), "")
    };
    Err(match (&seen.processes[..], &seen.progress) {
        ([], Some(Progress::Failed(why))) => Fault::new(
            Reason::NotRunning,
            format!("`{command}` did not come back from its restart: {why}"),
            by_hand,
        ),
        (_, Some(Progress::Failed(why))) => {
            Fault::new(Reason::RestartFailed, format!("the restart of `{command}` failed: {why}"), by_hand)
        }
        (_, Some(Progress::Waiting(what))) => restarting(what),
        (_, Some(Progress::NotTriggered)) => restarting("it has not been told to stop yet"),
        ([], _) if seen.has_run => Fault::new(
            Reason::NotRunning,
            format!("`{command}` has ended, and no process matches now"),
            "Read the program's log, and start it again",
        ),
        ([], _) => Fault::new(
            Reason::NotRunning,
            format!("no process matches `{command}`"),
            "Start the program, or compare `process` with `ps -eo args`",
        )
        .may_yet_arrive(),
        ([process], _) => match seen.expiry {
            Some(expiry) => return judge_token(config, *process, expiry, seen.obstacle.as_ref(), now),
            None => CallError::NoToken(config.token.clone()).check_failed(""),
        },
        (several, _) => {
            let ids: Vec<_> = several.iter().take(5).map(|process| process.pid.to_string()).collect();
            Fault::new(
                Reason::CheckFailed,
                format!(
                    "{} processes match `{command}` ({}), so none is restarted",
                    several.len(),
                    ids.join(", ")
                ),
                "Add an argument to `process` that only one of them has",
            )
        }
    })
}

fn judge_token(
    config: &Consumer,
    process: Process,
    Expiry { earliest, latest, due }: Expiry,
    obstacle: Option<&Obstacle>,
    now: Uptime,
) -> Result<String, Fault> {
    let is_imminent = config.restart.is_some() && obstacle.is_none();
    let (reason, expiry) = match earliest {
        Some(_) if is_imminent && (latest..latest + HANDOVER).contains(&now) => {
            (Reason::TokenExpiring, "has just run out".into())
        }
        _ if latest <= now => {
            let bound = if earliest == Some(latest) { "" } else { "at least " };
            (Reason::TokenExpired, format!("expired {bound}{} ago", human(now - latest)))
        }
        Some(end) if now < end => {
            let bound = if end == latest { "" } else { " at the earliest" };
            let reason = if now < due { Reason::Ok } else { Reason::TokenExpiring };
            (reason, format!("expires in {}{bound}", human(end - now)))
        }
        _ => (
            Reason::CheckFailed,
            format!(
                "may expire at any time in the next {}: the agent did not see which one IMDS served as it started",
                human(latest - now)
            ),
        ),
    };
    let message = format!("the token of {} (process {}) {expiry}", config.process, process.pid);
    Err(match (obstacle, &config.restart) {
        (Some(Obstacle { cause, hint, is_lasting: true }), _) if reason != Reason::TokenExpired => {
            Fault::new(
                Reason::RestartBlocked,
                format!("{message}; it will never be restarted, because {cause}"),
                hint,
            )
        }
        _ if reason == Reason::Ok => return Ok(message),
        (Some(Obstacle { cause, hint, .. }), _) => {
            let reason = if reason == Reason::TokenExpired { reason } else { Reason::RestartBlocked };
            Fault::new(reason, format!("{message}; it is not restarted, because {cause}"), hint)
        }
        (None, Some(_)) if now < due => {
            Fault::new(reason, message, "Wait: it is restarted at the end of that time")
        }
        (None, Some(_)) => {
            let hint =
                format!("Wait: it is restarted as soon as token:{} expires later than that", config.token);
            Fault::new(reason, message, hint)
        }
        (None, None) => {
            Fault::new(reason, message, "Restart it, or set `signal` or `restart` to have that done")
        }
    })
}

#[cfg(test)]
mod tests {
    use nix::sys::signal::Signal;

    use super::*;
    use crate::duration::SECOND;
    use crate::health::Reason::*;
    use crate::watch::consumer::config::{Login, Method, Restart};

    fn at(seconds: u32) -> Uptime {
        Uptime(seconds * SECOND)
    }

    fn findings(restarts: bool, seen: &Seen, now: u32) -> Findings {
        let method = Method::Signal(Signal::SIGTERM);
        let restart = Restart {
            method,
            etcd_lock: None,
            kops_backup: None,
            requires: Vec::new(),
            keystone: None,
            allow_downtime: false,
            timeout: None,
        };
        let config = Consumer {
            identity_key: String::new(),
            token: "t".into(),
            login: Login::Shared,
            process: crate::config::CommandLine::new(vec!["p".into()]).unwrap(),
            restart: restarts.then_some(restart),
        };
        judge(&config, seen, at(now))
    }

    fn only(Findings { mut faults, summary, .. }: Findings) -> (Reason, String) {
        assert!(faults.len() <= 1);
        faults.pop().map_or((Ok, summary), |fault| (fault.reason, fault.message))
    }

    fn running(earliest: Option<u32>, latest: u32, due: u32) -> Seen {
        let expiry = Expiry { earliest: earliest.map(at), latest: at(latest), due: at(due) };
        Seen { processes: vec![Process { pid: 7, started: at(0) }], expiry: Some(expiry), ..Seen::default() }
    }

    #[test]
    fn the_reason_follows_the_life_of_the_token() {
        let known = || running(Some(90), 90, 60);
        let blocked = || Seen { obstacle: Some(Obstacle::new("the cause", "")), ..known() };
        let never = || Seen { obstacle: Some(Obstacle::lasting("the cause", "")), ..known() };
        let restarting = |began| Seen {
            progress: Some(Progress::Waiting(String::new())),
            restart_began: Some(at(began)),
            ..known()
        };
        for (restarts, seen, now, reason, words) in [
            (false, known(), 59, Ok, "expires in 31s"),
            (false, known(), 60, TokenExpiring, "expires in 30s"),
            (false, known(), 90, TokenExpired, "expired 0s ago"),
            (true, known(), 94, TokenExpiring, "just run out"),
            (true, known(), 95, TokenExpired, "expired 5s ago"),
            (true, never(), 10, RestartBlocked, "never be restarted"),
            (true, never(), 90, TokenExpired, "the cause"),
            (true, restarting(91), 200, TokenExpiring, "being restarted"),
            (true, restarting(95), 200, TokenExpired, "being restarted"),
            (true, blocked(), 60, RestartBlocked, "the cause"),
            (true, blocked(), 90, TokenExpired, "the cause"),
            (false, running(Some(90), 100, 60), 10, Ok, "at the earliest"),
            (false, running(Some(90), 100, 60), 95, CheckFailed, "next 5s"),
            (true, running(None, 100, 100), 10, CheckFailed, "did not see"),
            (true, running(None, 100, 100), 103, TokenExpired, "at least 3s ago"),
            (true, Seen { expiry: None, ..known() }, 0, CheckFailed, "no live token"),
        ] {
            let (found, message) = only(findings(restarts, &seen, now));
            assert!(found == reason && message.contains(words), "{words}: {found} {message}");
        }
    }

    #[test]
    fn the_next_look_is_at_the_tokens_next_deadline() {
        let seen = Seen { next_look: at(200), ..running(Some(90), 100, 60) };
        for (now, next) in [(0, 60), (60, 90), (90, 100), (100, 105), (105, 200)] {
            assert_eq!(findings(true, &seen, now).next_look, Some((next - now) * SECOND));
        }
    }

    #[test]
    fn a_restart_is_no_failure_until_it_has_failed() {
        let (waiting, failed) =
            (Some(Progress::Waiting(String::new())), Some(Progress::Failed(String::new())));
        for (count, progress, reason) in [
            (0, &None, NotRunning),
            (0, &waiting, TokenExpiring),
            (0, &failed, NotRunning),
            (1, &failed, RestartFailed),
            (1, &Some(Progress::Done), Ok),
            (2, &waiting, TokenExpiring),
            (2, &None, CheckFailed),
        ] {
            let one = running(Some(90), 90, 60);
            let seen = Seen { processes: one.processes.repeat(count), progress: progress.clone(), ..one };
            assert_eq!(only(findings(true, &seen, 10)).0, reason, "{count} {progress:?}");
        }
    }
}
