//! `[attachments.NAME]`: VolumeAttachments that contradict each other, a Node, or this host's disks.

pub mod config;
mod judge;
mod look;

use config::Attachments;
use look::Seen;

use super::{CannotLook, Now, Schedule, Watcher, kubernetes};
use crate::health::Findings;

struct AttachmentsWatcher {
    config: Attachments,
    /// How many objects the last whole look read.
    objects: usize,
}

impl Watcher for AttachmentsWatcher {
    type Seen = Seen;

    fn schedule(&self) -> Schedule {
        let default = kubernetes::default_interval(self.config.grace, self.objects);
        Schedule::every(self.config.every.unwrap_or(default))
    }

    async fn look(&mut self) -> Result<Seen, CannotLook> {
        let seen = look::look(&self.config.cluster).await.map_err(kubernetes::cannot_look)?;
        self.objects = seen.objects;
        Ok(seen)
    }

    fn judge(&self, seen: &Seen, _: &Now) -> Findings {
        judge::judge(seen, self.config.grace)
    }
}
