//! The tokens that the issuer has given the agent, and what follows for a process that logged in once.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::duration::{HOUR, MINUTE, SECOND};
use crate::host::clock::Uptime;
use crate::token::Token;
use crate::watch::consumer::config::Login;

/// Beside the two on either side of the process's start.
const MAX_KEPT: usize = 8;

/// Entra ID dates a token five minutes before it exists, and IMDS takes a while to serve it.
const SERVED_WITHIN: Duration = MINUTE.saturating_mul(10);

/// Time for a restart, which kubelet may hold back for five minutes.
const MIN_LEFT: Duration = MINUTE.saturating_mul(5);

const MAX_LEAD: Duration = HOUR.saturating_mul(2);

/// The times of one token, without the token.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Served {
    expires_at: Timestamp,
    deadline: Uptime,
    lifetime: Option<Duration>,
    first_seen: Uptime,
    last_seen: Uptime,
}

impl Served {
    fn lifetime(&self) -> Duration {
        self.lifetime.unwrap_or(self.deadline - self.first_seen)
    }
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History(Vec<Served>);

/// When the token of a process dies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expiry {
    /// Where it is absent, that may be at any time.
    pub earliest: Option<Uptime>,
    pub latest: Uptime,
    /// From when to warn, and to restart.
    pub due: Uptime,
}

impl History {
    /// `started` is the start of the process, if one runs.
    pub fn note(&mut self, token: &Token, started: Option<Uptime>) {
        let Token { expires_at, deadline, lifetime, first_seen, last_seen, .. } = *token;
        self.add(Served { expires_at, deadline, lifetime, first_seen, last_seen }, started);
    }

    fn add(&mut self, served: Served, started: Option<Uptime>) -> bool {
        if let Some(known) = self.0.last_mut().filter(|known| known.expires_at == served.expires_at) {
            known.last_seen = known.last_seen.max(served.last_seen);
            known.deadline = known.deadline.min(served.deadline);
            return false;
        }
        // `check` can hold a token that the daemon has since replaced.
        if self.0.last().is_some_and(|known| served.last_seen < known.first_seen) {
            return false;
        }
        self.0.push(served);
        if self.0.len() > MAX_KEPT + 2 {
            let next = started.map(|started| self.count_seen_by(started));
            let is_needed = |index: usize| next.is_some_and(|next| index + 1 == next || index == next);
            self.0.remove((0..).find(|&index| !is_needed(index)).unwrap_or_default());
        }
        true
    }

    fn count_seen_by(&self, moment: Uptime) -> usize {
        self.0.iter().take_while(|served| served.first_seen <= moment).count()
    }

    pub fn has_answer_since(&self, moment: Uptime) -> bool {
        self.0.last().is_some_and(|served| served.last_seen >= moment)
    }

    /// Whether a process that logged in now would be better off. The margin is for rounding.
    pub fn outlives(&self, expiry: Expiry, now: Uptime) -> bool {
        let held = expiry.earliest.unwrap_or(expiry.latest);
        self.0.last().is_some_and(|served| {
            // With a token that is about to end, one restart would only lead to the next.
            let min_left = ((served.deadline - served.first_seen) / 4).min(MIN_LEFT);
            served.deadline > (held + SECOND).max(now + min_left)
        })
    }

    /// Of the newest token, as its issuer tells.
    pub fn lifetime(&self) -> Option<Duration> {
        self.0.last().map(Served::lifetime)
    }

    /// The most life that any token has reached us with.
    pub fn longest_life(&self) -> Option<Duration> {
        self.0.iter().map(|served| served.deadline - served.first_seen).max()
    }

    /// `None` until the issuer has answered once.
    pub fn expiry(&self, login: Login, started: Uptime) -> Option<Expiry> {
        let (earlier, later) = self.0.split_at(self.count_seen_by(started));
        let (before, after) = (earlier.last(), later.first());
        let lifetime = before.or(after)?.lifetime();
        let (earliest, latest) = match login {
            Login::Own => (Some(started + lifetime), started + lifetime),
            Login::Shared => shared_bounds(before, after, started)?,
        };
        // A process is left alone for half of its token's time, so restarts cannot loop.
        let lead = |end: Uptime| (lifetime / 3).min((end - started) / 2).min(MAX_LEAD);
        let due = earliest.map_or(latest, |end| Uptime(end.0.saturating_sub(lead(end))));
        Some(Expiry { earliest, latest, due })
    }
}

/// The expiry of what IMDS was serving at `started`, from the tokens first seen on either side.
fn shared_bounds(
    before: Option<&Served>,
    after: Option<&Served>,
    started: Uptime,
) -> Option<(Option<Uptime>, Uptime)> {
    let exactly = |served: &Served| Some((Some(served.deadline), served.deadline));
    if let Some(before) = before.filter(|before| started <= before.last_seen) {
        return exactly(before);
    }
    let was_long_issued = |served: &&Served| {
        served.lifetime.is_some_and(|lifetime| served.deadline + SERVED_WITHIN <= started + lifetime)
    };
    if let Some(after) = after.filter(was_long_issued) {
        return exactly(after);
    }
    let whole_life = [before, after].into_iter().flatten().filter_map(|served| served.lifetime).max();
    let latest = match (after, whole_life) {
        (Some(after), Some(life)) => after.deadline.min(started + life),
        (Some(after), None) => after.deadline,
        (None, _) => started + before?.lifetime(),
    };
    let earliest = match (before, after) {
        (Some(before), _) if started < before.deadline => Some(before.deadline.min(latest)),
        // There was no time for a whole other token between the two.
        (Some(before), Some(after)) if after.first_seen - before.deadline < after.lifetime() / 2 => {
            Some(latest)
        }
        _ => None,
    };
    Some((earliest, latest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minutes: u32) -> Uptime {
        Uptime(minutes * MINUTE)
    }

    /// A token of 1,440 minutes.
    fn served((first_seen, last_seen, deadline): (u32, u32, u32)) -> Served {
        Served {
            expires_at: Timestamp::from_second(i64::from(deadline) * 60).unwrap(),
            deadline: at(deadline),
            lifetime: Some(24 * HOUR),
            first_seen: at(first_seen),
            last_seen: at(last_seen),
        }
    }

    #[test]
    fn a_process_holds_what_imds_was_serving_as_it_started() {
        let (old, new) = ((2000, 2900, 3000), (3001, 3002, 4440));
        for (case, tokens, started, earliest, latest) in [
            ("between two answers with one token", vec![old, new], 2500, Some(3000), 3000),
            ("after the last answer", vec![old], 2950, Some(3000), 4390),
            ("between two tokens", vec![old, new], 2950, Some(3000), 4390),
            ("in the handover", vec![old, new], 3000, Some(4440), 4440),
            ("after the last token died", vec![old], 3100, None, 4540),
            ("while the agent was down for days", vec![old, (9000, 9000, 9500)], 5000, None, 6440),
            ("before the agent, long after the issue", vec![old], 1600, Some(3000), 3000),
            ("before the agent, at about the issue", vec![old], 1565, None, 3000),
            ("days before the agent", vec![old], 100, None, 1540),
        ] {
            let history = History(tokens.into_iter().map(served).collect());
            let expiry = history.expiry(Login::Shared, at(started)).unwrap();
            assert_eq!((expiry.earliest, expiry.latest), (earliest.map(at), at(latest)), "{case}");
        }
        assert_eq!(History::default().expiry(Login::Shared, at(1)), None);
    }

    #[test]
    fn a_keystone_token_lasts_as_long_as_tokens_did_when_the_process_started() {
        let short = Served { lifetime: Some(HOUR), ..served((10, 10, 70)) };
        let expiry = History(vec![short, served((40, 40, 1480))]).expiry(Login::Own, at(20));
        assert_eq!(expiry, Some(Expiry { earliest: Some(at(80)), latest: at(80), due: at(60) }));
    }

    #[test]
    fn a_later_token_that_is_about_to_end_is_not_worth_a_restart() {
        let history = History([(0, 1400, 1440), (1440, 2870, 2880)].map(served).into());
        let expiry = history.expiry(Login::Shared, at(100)).unwrap();
        assert!(history.outlives(expiry, at(2870)) && !history.outlives(expiry, at(2878)));
    }

    #[test]
    fn a_year_of_tokens_gives_one_restart_each_and_a_bounded_history() {
        let (mut history, mut started, mut restarts) = (History::default(), at(30), 0);
        for now in (0..365 * 1440).step_by(20) {
            history.add(served((now, now, (now / 1440 + 1) * 1440)), Some(started));
            let expiry = history.expiry(Login::Shared, started).unwrap();
            if at(now) >= expiry.due && history.outlives(expiry, at(now)) {
                assert_eq!(at(now), expiry.latest);
                (started, restarts) = (at(now + 1), restarts + 1);
            }
        }
        assert_eq!((restarts, history.0.len()), (364, MAX_KEPT + 2));
    }

    #[test]
    fn the_token_of_a_process_that_is_never_restarted_is_never_forgotten() {
        let mut history = History::default();
        for day in 0..30 {
            history.add(served((day * 1440, day * 1440 + 1400, day * 1440 + 1440)), Some(at(1500)));
        }
        assert_eq!(history.expiry(Login::Shared, at(1500)).unwrap().earliest, Some(at(2880)));
    }
}
