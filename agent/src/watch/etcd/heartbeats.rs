//! Finds members that are frozen, or whose VM has lost its power or its network.
//!
//! Such a member closes no connection, and etcd 3.5 goes on calling it active. But each live member sends this one
//! a heartbeat on each of two connections, at a steady rate, and etcd counts their bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::remote::etcd::Metrics;

/// etcd's default: a third of its read timeout.
const PERIOD: Duration = Duration::from_millis(1667);

/// One member's heartbeats have 60 bytes in each period in etcd 3.4 and 3.5. The usual number is taken from this
/// member's whole life, and is capped since the cluster may once have been larger.
const MAX_BYTES_PER_PERIOD: f64 = 53.0;

/// Below this, the heartbeats are not the ones that we know, and nothing is concluded.
const MIN_BYTES_PER_PERIOD: f64 = 30.0;

/// The members that are connected and send nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Silent {
    pub count: usize,
    /// Heartbeats do not name their sender, so a follower in a large cluster may have more suspects than `count`.
    pub suspects: BTreeSet<u64>,
}

#[derive(Default)]
pub struct Heartbeats {
    last: Option<Reading>,
    bytes_per_period: f64,
    /// What the last window showed. Absent until there has been one.
    latest: Option<Silent>,
    /// Whether the window before it showed a silent member too.
    is_confirmed: bool,
}

struct Reading {
    at: Instant,
    connected: BTreeSet<u64>,
    received: BTreeMap<u64, u64>,
}

impl Heartbeats {
    /// `age` is the time since the member started.
    pub fn observe(&mut self, metrics: &Metrics, age: Duration, now: Instant) {
        let (connected, received) = (metrics.active_peers.clone(), metrics.received.clone());
        let from = |received: &BTreeMap<u64, u64>, id| received.get(&id).copied().unwrap_or(0);
        let (peers, total) = (connected.len() as f64, from(&received, 0));
        let same_peers = |last: &&Reading| last.connected == connected && from(&last.received, 0) <= total;
        let Some(last) = self.last.as_ref().filter(same_peers) else {
            *self = Self { last: Some(Reading { at: now, connected, received }), ..Self::default() };
            return;
        };
        let periods = (now - last.at).div_duration_f64(PERIOD).floor();
        if periods < self.periods_needed().into() || connected.is_empty() {
            return;
        }
        let usual = total as f64 / age.div_duration_f64(PERIOD).max(1.0) / peers;
        self.bytes_per_period = self.bytes_per_period.max(usual.min(MAX_BYTES_PER_PERIOD));
        let heard = (total - from(&last.received, 0)) as f64 / periods / self.bytes_per_period;
        let is_quiet = |id: &u64| from(&received, *id) == from(&last.received, *id);
        let suspects: BTreeSet<_> = connected.iter().copied().filter(is_quiet).collect();
        let missing =
            if self.bytes_per_period < MIN_BYTES_PER_PERIOD { 0.0 } else { (peers - heard).round() };
        let count = suspects.len().min(missing as usize);
        self.is_confirmed = count > 0 && self.is_suspected();
        (self.latest, self.last) =
            (Some(Silent { count, suspects }), Some(Reading { at: now, connected, received }));
    }

    /// When to read the metrics again, if they do not tell yet.
    pub fn next_reading(&self) -> Option<Instant> {
        let last = self.last.as_ref().filter(|last| !last.connected.is_empty())?;
        let is_undecided = self.latest.is_none() || self.is_suspected() && !self.is_confirmed;
        is_undecided.then(|| last.at + PERIOD * self.periods_needed() + PERIOD / 10)
    }

    pub fn silent(&self) -> Silent {
        self.latest.clone().filter(|_| self.is_confirmed).unwrap_or_default()
    }

    fn is_suspected(&self) -> bool {
        self.latest.as_ref().is_some_and(|silent| silent.count > 0)
    }

    /// In a longer window, one late heartbeat matters less.
    fn periods_needed(&self) -> u32 {
        if self.latest.is_none() { 1 } else { 3 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A follower whose leader is 2, and whose other peer is 3. Gives the silent count after each window.
    fn watch(bytes_so_far: u64, windows: &[u64]) -> Vec<usize> {
        let (mut heartbeats, mut now, mut age) = (Heartbeats::default(), Instant::now(), PERIOD * 1000);
        let mut metrics = Metrics { active_peers: [2, 3].into(), ..Metrics::default() };
        metrics.received = [(0, bytes_so_far), (2, 1)].into();
        heartbeats.observe(&metrics, age, now);
        let after = |bytes_per_period: &u64| {
            (now, age) = (now + PERIOD * 3, age + PERIOD * 3);
            metrics.received.entry(0).and_modify(|total| *total += 3 * bytes_per_period);
            metrics.received.entry(2).and_modify(|total| *total += 1);
            heartbeats.observe(&metrics, age, now);
            assert!(heartbeats.silent().suspects.iter().all(|id| *id == 3));
            heartbeats.silent().count
        };
        windows.iter().map(after).collect()
    }

    #[test]
    fn a_member_is_silent_only_if_its_heartbeats_are_missing_twice() {
        assert_eq!(watch(120_000, &[120, 60, 120, 100, 60, 60, 60, 120]), [0, 0, 0, 0, 0, 1, 1, 0]);
        assert_eq!(watch(240_000, &[120, 120, 120]), [0; 3], "the cluster was larger");
        assert_eq!(watch(88_000, &[88, 88, 44, 44]), [0, 0, 0, 1], "the heartbeats are smaller");
        assert_eq!(watch(0, &[0, 0, 0]), [0; 3], "there are none");
    }
}
