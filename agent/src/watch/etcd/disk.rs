//! Whether the member's disk has been slow lately, from etcd's own counts of its syncs.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::duration::{SECOND, human};
use crate::health::{Fault, Reason};
use crate::remote::etcd::{Metrics, Syncs};

/// Fewer slow syncs than this raise nothing.
const MIN_SLOW: u64 = 3;

/// One sync in this many is slow: the 99th percentile, as in etcd's own alerts.
const SLOW_SHARE: u64 = 100;

/// A disk that stalls makes few syncs, so this many slow ones count however many fast ones there are.
const MANY_SLOW: u64 = 30;

/// The window is shorter only where looks are frequent.
const WINDOW: Duration = SECOND.saturating_mul(300);
const LOOKS_IN_WINDOW: u32 = 20;
const MIN_WINDOW: Duration = SECOND.saturating_mul(30);

pub struct Disk {
    length: Duration,
    /// When the member started, as of the last look.
    started: Option<f64>,
    log_syncs: Window,
    commits: Window,
}

#[derive(Default)]
struct Window {
    /// etcd's counts at the last look.
    last: Option<Syncs>,
    /// What each look added.
    steps: VecDeque<(Instant, Syncs)>,
    is_slow: bool,
}

impl Disk {
    pub fn new(every: Duration) -> Self {
        let length = (every * LOOKS_IN_WINDOW).clamp(MIN_WINDOW, WINDOW).max(2 * every);
        Self { length, started: None, log_syncs: Window::default(), commits: Window::default() }
    }

    pub fn observe(&mut self, metrics: &Metrics, now: Instant) {
        // The start time is worked out from the wall clock, so it can move a little.
        let has_restarted =
            self.started.zip(metrics.started).is_some_and(|(then, now)| (now - then).abs() > 2.0);
        self.started = metrics.started;
        self.log_syncs.observe(metrics.log_syncs, has_restarted, self.length, now);
        self.commits.observe(metrics.commits, has_restarted, self.length, now);
    }

    /// Whether the member has had slow syncs at some time, and too few have been seen since to tell if that is over.
    pub fn is_undecided(&self) -> bool {
        let had_slow = [&self.log_syncs, &self.commits]
            .iter()
            .any(|window| window.last.is_some_and(|all| all.slow() >= MIN_SLOW));
        had_slow && self.fault().is_none() && self.log_syncs.sum().fast < MIN_SLOW
    }

    /// The recent syncs of the log.
    pub fn recent(&self) -> Option<Syncs> {
        Some(self.log_syncs.sum()).filter(|recent| recent.all > 0)
    }

    pub fn fault(&self) -> Option<Fault> {
        let windows = [(&self.log_syncs, "syncs", "0.5s"), (&self.commits, "commits", "0.25s")];
        let (window, what, limit) = windows.into_iter().find(|(window, ..)| window.is_slow)?;
        let recent = window.sum();
        let mean = human(Duration::try_from_secs_f64(recent.seconds / recent.all as f64).unwrap_or_default());
        Some(Fault::new(
            Reason::SlowDisk,
            format!(
                "{} of etcd's last {} {what} took over {limit}; the mean is {mean}",
                recent.slow(),
                recent.all
            ),
            "Look for other users of etcd's disk, and at its limits in the cloud",
        ))
    }
}

impl Window {
    fn observe(&mut self, counts: Syncs, has_restarted: bool, length: Duration, now: Instant) {
        let step = match self.last.replace(counts) {
            // The first counts may be months old. They tell of the present only if most syncs were slow.
            None if counts.slow() <= counts.fast => Syncs::default(),
            Some(last) if !has_restarted && counts.all >= last.all && counts.fast >= last.fast => Syncs {
                all: counts.all - last.all,
                fast: counts.fast - last.fast,
                seconds: counts.seconds - last.seconds,
            },
            None | Some(_) => counts,
        };
        self.steps.extend((step.all > 0).then_some((now, step)));
        // An idle member keeps its last few syncs: a warning ends only once fast ones are seen.
        let needed = if self.is_slow { 1 } else { MIN_SLOW };
        while let Some(&(time, oldest)) = self.steps.front()
            && now - time > length
            && self.sum().all.saturating_sub(oldest.all) >= needed
        {
            self.steps.pop_front();
        }
        let recent = self.sum();
        // Once it is raised, half the rate keeps it so.
        let (min_slow, weight) = if self.is_slow { (1, 2) } else { (MIN_SLOW, 1) };
        let slow = recent.slow().saturating_mul(weight);
        self.is_slow =
            recent.slow() >= min_slow && (slow.saturating_mul(SLOW_SHARE) >= recent.all || slow >= MANY_SLOW);
    }

    fn sum(&self) -> Syncs {
        self.steps.iter().fold(Syncs::default(), |sum, (_, step)| Syncs {
            all: sum.all.saturating_add(step.all),
            fast: sum.fast.saturating_add(step.fast),
            seconds: sum.seconds + step.seconds,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is the fast and slow syncs between two looks, 30 s apart. `!` marks a look that warns.
    fn run(steps: &[&[(u64, u64)]]) -> String {
        let (mut disk, mut metrics, start) = (Disk::new(30 * SECOND), Metrics::default(), Instant::now());
        let look = |(number, (fast, slow)): (u32, (u64, u64))| {
            metrics.log_syncs.fast += fast;
            metrics.log_syncs.all += fast + slow;
            disk.observe(&metrics, start + number * 30 * SECOND);
            if disk.fault().is_some() { '!' } else { '.' }
        };
        (0..).zip(steps.concat()).map(look).collect()
    }

    #[test]
    fn lasting_slowness_warns_without_a_break_and_old_or_single_stalls_do_not() {
        let fast = (10, 0);
        assert_eq!(run(&[&[(9000, 500), fast, (0, 1), fast]]), "....", "old stalls, and one new");
        assert_eq!(run(&[&[(1, 9)]]), "!", "slow since the start");
        assert_eq!(run(&[&[fast], &[(3000, 2); 5]]), "......", "a few among many");
        assert_eq!(run(&[&[fast], &[(3000, 10); 3]]), "...!", "many among many");
        assert_eq!(run(&[&[fast, (0, 20)], &[fast; 11]]), ".!!!!!!!!!!!.", "it ends after ten good looks");
        assert_eq!(run(&[&[fast, (0, 3)], &[(0, 0); 12], &[fast]]), ".!!!!!!!!!!!!!.", "an idle member");
        assert_eq!(
            run(&[&[fast, (0, 3)], &[fast; 8], &[(9, 1)], &[fast; 4]]),
            ".!!!!!!!!!!!!!!",
            "it does not flap"
        );
    }
}
