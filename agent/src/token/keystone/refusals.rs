//! Which passwords Keystone has refused for one login, and how long each must wait.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::duration::{DAY, HOUR};
use crate::host::clock::{self, Uptime};

/// Two sections may hold two different wrong passwords, and neither may make us forget the other.
const MAX_KEPT: usize = 8;

/// 16 bits of a password's hash: enough to see a change, and too few to confirm a guess.
pub type Fingerprint = u16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Refusals(Vec<Refusal>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Refusal {
    #[serde(rename = "password_mark")]
    password_fingerprint: Fingerprint,
    count: u32,
    last: Moment,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moment {
    boot_id: String,
    uptime: Uptime,
    wall: Timestamp,
}

impl Moment {
    pub fn now() -> Self {
        Self { boot_id: clock::boot_id(), uptime: Uptime::now(), wall: Timestamp::now() }
    }

    /// `None` where the wall clock has gone back over a reboot, so that nothing can be told.
    fn since(&self, earlier: &Self) -> Option<Duration> {
        if self.boot_id == earlier.boot_id {
            return Some(self.uptime - earlier.uptime);
        }
        self.wall.duration_since(earlier.wall).try_into().ok()
    }
}

impl Refusals {
    /// How long the password must still wait; zero if it may be tried.
    pub fn wait(&self, fingerprint: Fingerprint, now: &Moment) -> Duration {
        self.find(fingerprint).map_or(Duration::ZERO, |refusal| {
            let wait = HOUR.saturating_mul(2u32.saturating_pow(refusal.count.saturating_sub(1))).min(DAY);
            // A refusal from an earlier boot is at least as old as this boot.
            wait.saturating_sub(now.since(&refusal.last).unwrap_or(now.uptime.0))
        })
    }

    pub fn add(&mut self, fingerprint: Fingerprint, now: Moment) {
        let count = self.find(fingerprint).map_or(1, |refusal| refusal.count.saturating_add(1));
        self.forget(fingerprint);
        self.0.insert(0, Refusal { password_fingerprint: fingerprint, count, last: now });
        self.0.truncate(MAX_KEPT);
    }

    /// True if there was something to forget.
    pub fn forget(&mut self, fingerprint: Fingerprint) -> bool {
        self.0.extract_if(.., |refusal| refusal.password_fingerprint == fingerprint).count() > 0
    }

    fn find(&self, fingerprint: Fingerprint) -> Option<&Refusal> {
        self.0.iter().find(|refusal| refusal.password_fingerprint == fingerprint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::duration::MINUTE;

    fn at(boot_id: &str, uptime_minutes: u32, wall_minutes: i64) -> Moment {
        let wall = Timestamp::from_second(wall_minutes * 60).unwrap();
        Moment { boot_id: boot_id.into(), uptime: Uptime(MINUTE * uptime_minutes), wall }
    }

    #[test]
    fn the_wait_doubles_from_an_hour_to_a_day_and_a_good_login_resets_it() {
        let (mut refusals, now) = (Refusals::default(), at("a", 0, 0));
        for hours in [1, 2, 4, 8, 16].into_iter().chain([24; 70]) {
            refusals.add(7, now.clone());
            assert_eq!(refusals.wait(7, &now), HOUR * hours);
        }
        assert_eq!(refusals.wait(8, &now), Duration::ZERO);
        refusals.add(8, now.clone());
        assert!(refusals.forget(7) && !refusals.forget(7));
        refusals.add(7, now.clone());
        assert_eq!([7, 8].map(|fingerprint| refusals.wait(fingerprint, &now)), [HOUR; 2]);
    }

    #[test]
    fn the_wait_holds_through_clock_steps_and_reboots_and_always_ends() {
        let mut refusals = Refusals::default();
        refusals.add(7, at("a", 100, 5000));
        for (now, minutes) in [
            (at("a", 110, 99_999), 50),
            (at("a", 110, 0), 50),
            (at("a", 160, 5000), 0),
            (at("b", 1, 5020), 40),
            (at("b", 1, 5060), 0),
            (at("b", 5, 0), 55),
            (at("b", 60, 0), 0),
        ] {
            assert_eq!(refusals.wait(7, &now), MINUTE * minutes, "{now:?}");
        }
    }
}
