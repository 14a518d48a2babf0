//! The policy, second by second, with a receiver that takes each page at once unless it is down.

mod causes;
mod recoveries;
mod waits;

use tokio::time::Instant;

use super::*;
use crate::duration::{DAY, SECOND};
use crate::report::pages::Notice;

const API: &str = "reach:apiserver";
const ETCD: &str = "etcd:main";
const DISK: &str = "mount:etcd";

struct Node {
    policy: Policy,
    queue: Queue,
    situation: Situation,
    is_receiver_down: bool,
    seconds: u64,
    notices: Vec<Notice>,
    log: Vec<String>,
}

fn subject(name: &str) -> Subject {
    let (kind, name) = name.split_once(':').unwrap();
    Subject::new(kind, name)
}

fn fault(reason: Reason) -> Fault {
    Fault::new(reason, "what is so", "what to do")
}

fn symptom(reason: Reason, cause: &str) -> Fault {
    Fault { caused_by: Some(subject(cause)), ..fault(reason) }
}

impl Node {
    fn new() -> Self {
        Self::at_uptime(DAY)
    }

    fn at_uptime(uptime: Duration) -> Self {
        let wall = Timestamp::UNIX_EPOCH + DAY;
        Self {
            policy: Policy::new((subject("notify:own"), Reason::NotifyFailed)),
            queue: Queue::default(),
            situation: Situation { now: Uptime(uptime), wall, is_for_people: true, ..Situation::default() },
            is_receiver_down: false,
            seconds: 0,
            notices: Vec::new(),
            log: Vec::new(),
        }
    }

    /// As the board does, it keeps the start of a fault that stood before.
    fn condition(&self, name: &str, faults: impl IntoIterator<Item = Fault>) -> Condition {
        let old = self.policy.subjects.conditions.get(&subject(name));
        let mut faults = faults.into_iter().map(|fault| {
            let since = old.and_then(|old| old.find(&fault)).map_or(self.situation.wall, |old| old.since);
            Fault { since, ..fault }
        });
        let worst = faults.next().unwrap_or(Fault::new(Reason::Ok, "all is well", ""));
        Condition { others: faults.collect(), ..Condition::new(subject(name), worst) }
    }

    fn observe(&mut self, condition: Condition) -> &mut Self {
        self.policy.observe(condition, &self.situation);
        self.step()
    }

    fn set(&mut self, name: &str, faults: impl IntoIterator<Item = Fault>) -> &mut Self {
        self.observe(self.condition(name, faults))
    }

    fn set_partial(&mut self, name: &str, reason: Reason) -> &mut Self {
        self.observe(Condition { is_partial: true, ..self.condition(name, [fault(reason)]) })
    }

    fn set_silenced(&mut self, name: &str, faults: impl IntoIterator<Item = Fault>) -> &mut Self {
        self.observe(Condition { silenced_until: Some(Timestamp::MAX), ..self.condition(name, faults) })
    }

    fn step(&mut self) -> &mut Self {
        self.policy.decide(&mut self.queue, &self.situation);
        while let Some(notice) = self.queue.next(Instant::now(), false, false, |_| !self.is_receiver_down) {
            self.queue.note_delivery(&notice);
            let AlertId { subject, reason, key, .. } = notice.alert.id();
            let sign = if notice.recovery.is_some() { '-' } else { '+' };
            self.log.push(format!("{} {sign}{subject} {reason} {key}", self.seconds).trim_end().into());
            self.notices.push(notice);
        }
        self
    }

    fn wait(&mut self, seconds: u64) -> &mut Self {
        for _ in 0..seconds {
            self.seconds += 1;
            self.situation.now = self.situation.now + SECOND;
            self.situation.wall += SECOND;
            self.step();
        }
        self
    }

    /// The pages since the last call, as "SECOND +SUBJECT REASON KEY". A recovery has a minus.
    #[track_caller]
    fn expect(&mut self, pages: &[&str]) -> &mut Self {
        assert_eq!(std::mem::take(&mut self.log), pages);
        self
    }

    fn restart_agent(&mut self) -> &mut Self {
        self.policy = Self::new().policy;
        self.queue = serde_json::from_value(serde_json::to_value(&self.queue).unwrap()).unwrap();
        self
    }
}
