//! What the checks of one look add up to.

use crate::health::{Gauge, Reason, Reporter, Verdict};

const GAUGES: [Gauge; 9] = [
    Gauge::EtcdVoters,
    Gauge::EtcdVotersUp,
    Gauge::EtcdSize,
    Gauge::EtcdSizeInUse,
    Gauge::EtcdQuota,
    Gauge::EtcdRevision,
    Gauge::EtcdSyncTime,
    Gauge::EtcdSlowSyncs,
    Gauge::EtcdUnreadable,
];

#[derive(Default)]
pub struct Findings {
    pub faults: Vec<Verdict>,
    /// The parts of the healthy line.
    pub summary: Vec<String>,
    pub figures: Vec<(Gauge, f64)>,
    /// The member answers and does not serve, as during an election.
    pub may_be_electing: bool,
}

impl Findings {
    pub fn reasons(&self) -> Vec<Reason> {
        self.faults.iter().map(|fault| fault.reason).collect()
    }

    /// A figure that was not seen this time is taken away.
    pub fn report_figures(&self, reporter: &Reporter) {
        for gauge in GAUGES {
            reporter.gauge(
                gauge,
                self.figures.iter().find(|(which, _)| *which == gauge).map(|(_, value)| *value),
            );
        }
    }

    pub fn into_verdict(self) -> Verdict {
        Verdict::worst(self.faults).unwrap_or_else(|| Verdict::ok(self.summary.join("; ")))
    }
}
