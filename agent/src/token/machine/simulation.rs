//! Drives the machine through years of virtual time. Issuers cache, fail and revoke, files cannot be
//! written, hooks fail, and the agent restarts.

use std::ops::Range;

use fastrand::Rng;
use secrecy::ExposeSecret;

use super::tests::{SETTINGS, issued, wall};
use super::*;
use crate::duration::{DAY, SECOND};
use crate::remote::http::TIMEOUT;

const YEAR: Duration = DAY.saturating_mul(365);
const SEEDS: u64 = 40;

/// docs/tokens.md promises a new token within this long, once the issuer offers one.
const PROMISE: Duration = Duration::from_secs(90);
const HOOK_TIME: Duration = Duration::from_secs(20);

struct Outage {
    span: Range<Uptime>,
    hangs: bool,
    retry_after: Option<Duration>,
}

/// The times at which one part is broken, in order.
struct Faults(Vec<Outage>);

impl Faults {
    fn random(random: &mut Rng) -> Self {
        let (mut faults, mut now) = (Vec::new(), Uptime::default());
        while now.0 < YEAR {
            // Faults come in clusters, with short openings between them.
            let opening = [20, 100, 600, 10 * 86400, 40 * 86400][random.usize(..5)];
            let length = [5, 70, 600, 4000, 100_000][random.usize(..5)];
            let start = now + SECOND * random.u32(opening / 2..opening);
            now = start + SECOND * random.u32(1..length);
            let retry_after = (random.u8(..10) == 0).then(|| SECOND * random.u32(1..300));
            faults.push(Outage { span: start..now, hangs: random.bool(), retry_after });
        }
        Self(faults)
    }

    fn at(&self, now: Uptime) -> Option<&Outage> {
        self.0
            .get(self.0.partition_point(|fault| fault.span.end <= now))
            .filter(|fault| fault.span.start <= now)
    }

    /// The longest stretch of `span` in which the part worked, and had not asked to be left alone.
    fn longest_opening(&self, span: Range<Uptime>) -> Duration {
        let (mut longest, mut from) = (Duration::ZERO, span.start);
        for fault in self.0.iter().take_while(|fault| fault.span.start < span.end) {
            longest = longest.max(fault.span.start - from);
            from = from.max(fault.span.end + fault.retry_after.unwrap_or_default());
        }
        longest.max(span.end - from)
    }
}

#[derive(Debug, Default)]
struct Counts {
    logins: u32,
    expiries: u32,
    revocations: u32,
    failed_writes: u32,
    failed_hooks: u32,
    restarts: u32,
}

struct World<'a> {
    random: Rng,
    settings: Settings,
    lifetime: Duration,
    /// The issuer repeats its token until only this much life is left.
    renew_before: Duration,
    outages: Faults,
    full_disk: Faults,
    broken_hook: Faults,
    now: Uptime,
    /// The issuer's newest token, which is a number, and when it ends.
    newest: (u32, Uptime),
    revoked_at: Option<Uptime>,
    failing_since: Option<Uptime>,
    /// Before this, a login would be too soon.
    quiet_until: Uptime,
    machine: Machine,
    /// What is under way, and when it ends.
    call: Option<(Uptime, Event)>,
    hook: Option<(Uptime, u32)>,
    stored: Option<Record>,
    /// The token in the files, and the last one for which the hook has succeeded.
    published: u32,
    delivered: u32,
    /// Since when a hook has been due, and able to succeed.
    undelivered_since: Option<Uptime>,
    counts: &'a mut Counts,
}

fn number(token: &Token) -> u32 {
    token.secret.expose_secret().parse().unwrap()
}

impl<'a> World<'a> {
    fn new(seed: u64, counts: &'a mut Counts) -> Self {
        let mut random = Rng::with_seed(seed);
        let lifetime = [HOUR, 2 * HOUR, 8 * HOUR, DAY, DAY, 7 * DAY][random.usize(..6)];
        let (renew_before, verify_every) = match seed % 20 {
            0 => (Duration::ZERO, None),
            1 => (5 * MINUTE, None),
            2..10 => (lifetime / 2, None),
            10..15 => (Duration::MAX, None),
            _ => (Duration::MAX, Some(20 * MINUTE)),
        };
        let (settings, now) = (Settings { has_hook: true, verify_every, ..SETTINGS }, Uptime::default());
        Self {
            machine: Machine::new(settings, CredentialState::default(), None, random.fork(), now),
            outages: Faults::random(&mut random),
            full_disk: Faults::random(&mut random),
            broken_hook: Faults::random(&mut random),
            random,
            settings,
            lifetime,
            renew_before,
            now,
            newest: (0, now),
            revoked_at: None,
            failing_since: None,
            quiet_until: now,
            call: None,
            hook: None,
            stored: None,
            published: 0,
            delivered: 0,
            undelivered_since: None,
            counts,
        }
    }

    fn run(&mut self) {
        while self.now.0 < YEAR {
            let (call_end, hook_end) = (self.call.as_ref().map(|call| call.0), self.hook.map(|hook| hook.0));
            // The runner's own timer finds the disk working again.
            let disk_end = self.full_disk.at(self.now).map(|fault| fault.span.end);
            let next = [call_end, hook_end, disk_end, self.machine.next_action_at(self.now)];
            self.now = next.into_iter().flatten().min().expect("the machine waits for nothing").max(self.now);
            let event = if let Some((_, answer)) = self.call.take_if(|call| call.0 <= self.now) {
                answer
            } else if let Some((_, token)) = self.hook.take_if(|hook| hook.0 <= self.now) {
                self.end_hook(token)
            } else {
                Event::Wake
            };
            self.send(event);
            self.check();
            match self.random.u32(..2000) {
                0 if self.settings.verify_every.is_some() => drop(self.revoked_at.get_or_insert(self.now)),
                1 if self.machine.is_published() && self.call.is_none() => self.restart(),
                _ => {}
            }
        }
    }

    fn restart(&mut self) {
        self.counts.restarts += 1;
        self.machine = Machine::new(
            self.settings,
            CredentialState::default(),
            self.stored.clone(),
            self.random.fork(),
            self.now,
        );
        (self.hook, self.quiet_until) = (None, self.now);
        self.send(Event::Wake);
    }

    fn send(&mut self, event: Event) {
        for action in self.machine.handle(event, self.now) {
            match action {
                Action::Publish => {
                    let error = self.publish();
                    self.send(Event::Published { error });
                }
                Action::Ask(call) => {
                    let answer = self.answer(call);
                    assert!(self.call.replace(answer).is_none(), "two calls at once");
                }
                Action::RunHook => {
                    assert_eq!(
                        self.machine.token().map(|token| number(token)),
                        Some(self.published),
                        "a hook too early"
                    );
                    assert_ne!(self.published, self.delivered, "a needless hook");
                    assert!(
                        self.hook.replace((self.now + HOOK_TIME, self.published)).is_none(),
                        "two hooks at once"
                    );
                    self.send(Event::HookStarted);
                }
                Action::Reply(..) => unreachable!(),
            }
        }
    }

    fn publish(&mut self) -> Option<String> {
        let held = self.machine.token().map_or(0, |token| number(token));
        if held != self.published && self.full_disk.at(self.now).is_some() {
            self.counts.failed_writes += 1;
            return Some("full".into());
        }
        self.stored.clone_from(&self.machine.record);
        self.published = held;
        None
    }

    fn end_hook(&mut self, token: u32) -> Event {
        let has_failed = self.broken_hook.at(self.now).is_some();
        if has_failed {
            self.counts.failed_hooks += 1;
        } else {
            (self.delivered, self.undelivered_since) = (token, None);
        }
        Event::HookEnded { error: has_failed.then(String::new) }
    }

    fn answer(&mut self, call: Call) -> (Uptime, Event) {
        let outage = self.outages.at(self.now);
        let end = self.now + if outage.is_some_and(|outage| outage.hangs) { TIMEOUT } else { Duration::ZERO };
        if let Call::Verify(_) = call {
            return (end, Event::Verified(outage.is_none().then_some(self.revoked_at.is_none())));
        }
        self.counts.logins += 1;
        assert!(self.now >= self.quiet_until, "too soon");
        let answer = match outage.map(|outage| outage.retry_after) {
            Some(retry_after) => {
                self.failing_since.get_or_insert(self.now);
                self.quiet_until = end + retry_after.unwrap_or_default();
                Err(Failure { retry_after, ..Failure::new(FailureKind::Other, "down", "") })
            }
            None => Ok(self.issue()),
        };
        (end, Event::Fetched { answer, wall: wall(end) })
    }

    fn issue(&mut self) -> Issued {
        let (now, (number, end)) = (self.now, self.newest);
        if let Some(since) = self.failing_since.take() {
            assert!(self.outages.longest_opening(since..now) <= PROMISE, "slow recovery");
        } else if let Some(held) = self.machine.token() {
            assert!(now - held.last_seen <= HOUR + TIMEOUT, "not hourly");
        }
        if end - now <= self.renew_before {
            if end < now && self.revoked_at.is_none() {
                self.counts.expiries += 1;
                let wanted_and_offered =
                    Uptime(end.0.saturating_sub(self.renew_before.min(self.lifetime / 2)));
                assert!(self.outages.longest_opening(wanted_and_offered..end) < PROMISE, "needless expiry");
            }
            self.counts.revocations += u32::from(self.revoked_at.take().is_some());
            self.newest = (number + 1, now + self.lifetime);
        }
        issued(&self.newest.0.to_string(), self.newest.1)
    }

    /// What must hold after every event.
    fn check(&mut self) {
        let (now, is_live) = (self.now, self.machine.has_live_token(self.now));
        if let (Some(since), Some(every), true) = (self.revoked_at, self.settings.verify_every, is_live) {
            assert!(self.outages.longest_opening(since..now) <= every + PROMISE, "a revocation goes unseen");
        }
        if is_live && self.machine.is_published() && self.published != self.delivered {
            let since = *self.undelivered_since.get_or_insert(now);
            assert!(
                self.broken_hook.longest_opening(since..now) <= MAX_HOOK_GAP + 2 * HOOK_TIME,
                "a lost hook"
            );
        } else {
            self.undelivered_since = None;
        }
        let is_usable = is_live && self.machine.token().is_some_and(|token| number(token) == self.published);
        if !is_usable {
            assert!(self.machine.judge(now, wall(now)).is_none_or(|findings| !findings.faults.is_empty()));
        }
    }
}

#[test]
fn over_years_of_faults_no_token_expires_needlessly_no_hook_is_lost_and_requests_stay_bounded() {
    let mut counts = Counts::default();
    for seed in 0..SEEDS {
        println!("seed {seed}");
        counts.logins = 0;
        let mut world = World::new(seed, &mut counts);
        world.run();
        let per_hour = if world.renew_before < world.lifetime / 2 { 60 } else { 10 };
        assert!(counts.logins < per_hour * 24 * 365, "{counts:?}");
    }
    println!("{counts:?}");
    let Counts { expiries, revocations, failed_writes, failed_hooks, restarts, .. } = counts;
    let rarest = [expiries, revocations, failed_writes, failed_hooks, restarts].into_iter().min();
    assert!(rarest > Some(100), "the faults are too mild to test the promises: {counts:?}");
}
