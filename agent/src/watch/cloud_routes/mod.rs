//! `[cloud_routes.NAME]`: routes in the cloud's own table that are stale or missing.

mod azure;
pub mod config;
mod findings;
mod judge;
mod listing;
mod neutron;
mod table;

pub use judge::{Judged, Standing, Survey};
pub use listing::Route;
pub use table::Table;

use super::{CannotLook, Now, Schedule, Watcher};
use crate::health::Findings;

struct CloudRoutesWatcher {
    section: String,
    table: Table,
}

impl Watcher for CloudRoutesWatcher {
    type Seen = Survey;

    fn schedule(&self) -> Schedule {
        Schedule::every(self.table.config.every)
    }

    async fn look(&mut self) -> Result<Survey, CannotLook> {
        let survey = self.table.survey().await;
        self.table.handle.note_outcome(survey.as_ref().err());
        survey.map_err(|error| CannotLook {
            fault: self.table.check_failed(&error).into(),
            retry_after: error.retry_after(),
        })
    }

    fn judge(&self, survey: &Survey, _: &Now) -> Findings {
        findings::of(survey, &self.section, self.table.config.grace)
    }

    async fn changed(&mut self) {
        self.table.handle.awaited_token().await
    }
}
