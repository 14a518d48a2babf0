//! Drives the scheduler through a year of virtual time, against issuers that cache and fail.

use super::*;
use crate::duration::DAY;
use crate::remote::http::TIMEOUT;

const YEAR: Duration = DAY.saturating_mul(365);
const PROMISE: Duration = Duration::from_secs(90);

struct Outage {
    span: Range<Uptime>,
    hangs: bool,
    retry_after: Option<Duration>,
}

struct World {
    lifetime: Duration,
    /// The issuer repeats its token until only this much life is left.
    renew_before: Duration,
    outages: Vec<Outage>,
}

impl World {
    fn random(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let lifetime = [HOUR, 2 * HOUR, 8 * HOUR, DAY, DAY, 7 * DAY][random.usize(..6)];
        let renew_before = match seed % 20 {
            0 => Duration::ZERO,
            1 => 5 * MINUTE,
            2..10 => lifetime / 2,
            _ => Duration::MAX,
        };
        let (mut outages, mut now) = (Vec::new(), Uptime::default());
        while now.0 < YEAR {
            // Outages come in clusters, with short openings between them.
            let opening = [20, 100, 600, 10 * 86400, 40 * 86400][random.usize(..5)];
            let length = [5, 70, 600, 4000, 100_000][random.usize(..5)];
            let start = now + SECOND * random.u32(opening / 2..opening);
            now = start + SECOND * random.u32(1..length);
            let retry_after = (random.u8(..10) == 0).then(|| SECOND * random.u32(1..300));
            outages.push(Outage { span: start..now, hangs: random.bool(), retry_after });
        }
        Self { lifetime, renew_before, outages }
    }

    /// The longest stretch of `span` in which the issuer was up, and had not asked to be left alone.
    fn longest_opening(&self, span: Range<Uptime>) -> Duration {
        let (mut longest, mut from) = (Duration::ZERO, span.start);
        for outage in self.outages.iter().take_while(|outage| outage.span.start < span.end) {
            longest = longest.max(outage.span.start - from);
            from = from.max(outage.span.end + outage.retry_after.unwrap_or_default());
        }
        longest.max(span.end - from)
    }

    /// Gives the number of requests, and of tokens that expired unreplaced.
    fn run(&self, seed: u64) -> (u32, u32) {
        let mut schedule = Schedule::new(fastrand::Rng::with_seed(seed));
        let (mut life, mut failing_since) = (Uptime::default()..Uptime::default(), None);
        let (mut next_outage, mut requests, mut expiries) = (0, 0, 0);
        while schedule.due.0 < YEAR {
            let mut now = schedule.due;
            requests += 1;
            while self.outages[next_outage].span.end <= now {
                next_outage += 1;
            }
            let outage = &self.outages[next_outage];
            if outage.span.start <= now {
                failing_since.get_or_insert(now);
                now = now + if outage.hangs { TIMEOUT } else { Duration::ZERO };
                schedule.failed(outage.retry_after, life.end - now, now);
                assert!(
                    schedule.due - now >= outage.retry_after.unwrap_or(SECOND / 2),
                    "seed {seed}: too soon"
                );
                continue;
            }
            if let Some(since) = failing_since.take() {
                assert!(self.longest_opening(since..now) <= PROMISE, "seed {seed}: slow recovery at {now:?}");
            }
            if life.end - now <= self.renew_before {
                if life.end < now {
                    expiries += 1;
                    let wanted_and_offered =
                        Uptime(life.end.0.saturating_sub(self.renew_before.min(self.lifetime / 2)));
                    assert!(
                        self.longest_opening(wanted_and_offered..life.end) < PROMISE,
                        "seed {seed}: needless expiry at {now:?}"
                    );
                }
                life = now..now + self.lifetime;
            }
            schedule.succeeded(life.clone(), now);
            assert!(schedule.due - now <= HOUR, "seed {seed}: not hourly");
        }
        (requests, expiries)
    }
}

#[test]
fn over_a_year_of_faults_no_token_expires_needlessly_and_requests_stay_bounded() {
    let mut all_expiries = 0;
    for seed in 0..200 {
        let world = World::random(seed);
        let (requests, expiries) = world.run(seed);
        let per_hour = if world.renew_before < world.lifetime / 2 { 60 } else { 10 };
        assert!(requests < per_hour * 24 * 365, "seed {seed}: {requests} requests");
        all_expiries += expiries;
    }
    assert!(all_expiries > 1000, "the faults are too mild to test the promise");
}

#[test]
fn an_issuer_that_caches_to_the_end_is_asked_just_after_it() {
    for lifetime in [5 * SECOND, HOUR, DAY] {
        let (mut schedule, end) = (Schedule::new(fastrand::Rng::with_seed(1)), Uptime(lifetime));
        while schedule.due < end {
            schedule.succeeded(Uptime::default()..end, schedule.due);
        }
        assert!(schedule.due - end <= JUST_AFTER);
    }
}

#[test]
fn retries_grow_to_a_minute() {
    let mut schedule = Schedule::new(fastrand::Rng::with_seed(1));
    for seconds in [1, 2, 4, 8, 16, 32, 60, 60] {
        let now = schedule.due;
        schedule.failed(None, Duration::ZERO, now);
        assert!((SECOND * seconds * 4 / 5..=SECOND * seconds).contains(&(schedule.due - now)));
    }
}
