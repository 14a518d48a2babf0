//! Tells a disk that is slow from one that was slow once.

use std::time::Duration;

/// The limit of etcd's own alert on fsync.
const SLOW: Duration = Duration::from_millis(500);

/// A slow probe adds one to the score, and a quick one takes one off. The warning starts here and ends at zero.
const WARNING_SCORE: u8 = 5;

#[derive(Default)]
pub struct Latency {
    pub last: Option<Duration>,
    score: u8,
    /// The last slow probe, while the disk counts as slow.
    pub slow: Option<Duration>,
}

impl Latency {
    pub fn add(&mut self, latency: Duration) {
        self.last = Some(latency);
        if latency > SLOW {
            self.score = WARNING_SCORE.min(self.score + 1);
            self.slow = (self.slow.is_some() || self.score == WARNING_SCORE).then_some(latency);
        } else {
            self.score = self.score.saturating_sub(1);
            self.slow = self.slow.filter(|_| self.score > 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_of_slow_probes_warns_and_the_warning_does_not_flap() {
        let mut latency = Latency::default();
        let warns = |probe| {
            latency.add(Duration::from_millis(if probe == 's' { 1500 } else { 3 }));
            if latency.slow.is_some() { 'W' } else { '.' }
        };
        assert_eq!(String::from_iter("s.s.ssss.ss.s.s.....s".chars().map(warns)), "..........WWWWWWWWW..");
    }
}
