//! The forms in which a queue may be found on the disk.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::alert::{Alert, Origin, Recovery};
use super::queue::{Page, Queue};
use crate::config::Subject;
use crate::health::{Condition, Fault, State};
use crate::host;

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Stored {
    Queue(Queue),
    /// From when a subject had one alert, for its worst fault. `open` counts the pages as delivered.
    BySubject {
        open: BTreeMap<Subject, Condition>,
        pages: Vec<SubjectPage>,
    },
    /// The file `open-faults`, which lists the subjects that are owed a recovery.
    Subjects(Vec<Subject>),
}

#[derive(Deserialize)]
pub struct SubjectPage {
    condition: Condition,
    replaces: Option<Condition>,
}

impl From<Stored> for Queue {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Queue(queue) => queue,
            Stored::BySubject { open, pages } => from_subject_pages(open, pages),
            Stored::Subjects(subjects) => {
                let unknown = |subject| old_alert(Condition::new(subject, Fault::pending("")));
                Self { told: subjects.into_iter().map(unknown).collect(), ..Self::default() }
            }
        }
    }
}

fn from_subject_pages(mut told: BTreeMap<Subject, Condition>, pages: Vec<SubjectPage>) -> Queue {
    for SubjectPage { condition, replaces } in pages.iter().rev() {
        told.remove(&condition.subject);
        told.extend(replaces.clone().map(|old| (old.subject.clone(), old)));
    }
    let mut queue = Queue { told: told.into_values().map(old_alert).collect(), ..Queue::default() };
    for SubjectPage { condition, replaces } in pages {
        let is_healthy = condition.state == State::Ok;
        if !is_healthy {
            queue.push(Page::new(old_alert(condition.clone()), None, true));
        }
        let message = if is_healthy { &condition.message } else { "the fault is over" };
        let recovery = Recovery { at: condition.since, message: message.into(), is_healthy };
        if let Some(ended) =
            replaces.filter(|old| (old.state, old.reason) != (condition.state, condition.reason))
        {
            queue.push(Page::new(old_alert(ended), Some(recovery), true));
        }
    }
    queue
}

fn old_alert(Condition { subject, worst, .. }: Condition) -> Alert {
    let origin = Origin { host: host::name(), ..Origin::default() };
    Alert { predates_keys: true, ..Alert::new(subject, worst, origin) }
}
