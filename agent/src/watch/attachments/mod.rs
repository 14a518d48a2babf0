//! `[attachments.NAME]`: VolumeAttachments that contradict each other, a Node, or this host's disks.

pub mod config;
mod judge;
mod look;

use config::Attachments;
use judge::Fault;
use look::Seen;
use tokio::time::{Instant, sleep_until};

use super::kubernetes;
use super::{Context, OldWatcher};
use crate::health::{Grace, Reporter, Verdict};
use crate::text::name_some;

pub(super) struct AttachmentsWatcher {
    config: Attachments,
    grace: Grace<u64>,
    /// How many objects the last whole look read.
    objects: usize,
    next_look: Instant,
}

impl AttachmentsWatcher {
    fn new(config: Attachments, context: &Context) -> Self {
        let grace = Grace::new(context.grace(config.grace));
        Self { config, grace, objects: 0, next_look: Instant::now() }
    }

    fn judge(&mut self, seen: &Seen, now: Instant) -> Verdict {
        let faults = judge::faults(&seen.attachments);
        self.grace.observe(faults.iter().map(Fault::id), now);
        let (lasting, young): (Vec<_>, Vec<_>) =
            faults.into_iter().partition(|fault| self.grace.has_outlasted(&fault.id(), now));
        if lasting.is_empty() && self.grace.is_undecided(now) {
            return Verdict::pending(format!("within the grace: {}", name_some(&young, Fault::describe)));
        }
        judge::verdict(seen, &self.config.cluster.node, lasting, young.len())
    }
}

impl OldWatcher for AttachmentsWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        let seen = look::look(&self.config.cluster).await;
        let now = Instant::now();
        reporter.post(match &seen {
            Ok(seen) => {
                self.objects = seen.objects;
                self.judge(seen, now)
            }
            Err(error) => {
                // While the API server is down, no controller can finish a move either.
                self.grace.interrupt();
                kubernetes::check_failed(error)
            }
        });
        let every =
            self.config.every.unwrap_or(kubernetes::default_interval(self.config.grace, self.objects));
        self.next_look = self.grace.next_end(now).into_iter().fold(now + every, Instant::min);
    }

    async fn wait(&mut self) {
        sleep_until(self.next_look).await;
    }
}
