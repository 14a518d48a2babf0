//! Tells the operator's hook of each change, in order.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tokio::sync::Notify;

use crate::act::{hook, pause};
use crate::config::{Hook, Subject};
use crate::health::{Board, Condition, Reason, Trouble, Verdict};
use crate::host::store::Store;

/// Beyond this many waiting changes, only each subject's latest is kept.
const LONGEST_QUEUE: usize = 10_000;

/// The stored list of the subjects whose fault the hook has heard of.
const OPEN_FAULTS: &str = "open-faults";

#[derive(Default)]
pub struct OnCondition {
    enabled: Cell<bool>,
    queue: RefCell<VecDeque<Condition>>,
    queued: Notify,
}

impl OnCondition {
    /// A hook that a reload adds must hear of the faults that stand.
    pub fn enable(&self, enabled: bool, board: &Board) {
        if !self.enabled.replace(enabled) {
            board.conditions().iter().for_each(|condition| self.enqueue(condition));
        }
    }

    pub fn enqueue(&self, condition: &Condition) {
        // Telling the hook of its own failure could go round for ever.
        // Of a pause it could hear only once that is over.
        let is_about_hooks = condition.subject == Subject::agent()
            && matches!(condition.reason, Reason::HookFailed | Reason::Paused);
        if !self.enabled.get()
            || matches!(condition.reason, Reason::Pending | Reason::Restarting)
            || is_about_hooks
        {
            return;
        }
        if self.queue.borrow().len() >= LONGEST_QUEUE {
            self.keep_only_latest();
        }
        self.queue.borrow_mut().push_back(condition.clone());
        self.queued.notify_one();
    }

    fn keep_only_latest(&self) {
        let mut seen = BTreeSet::new();
        let mut latest: Vec<_> = self
            .queue
            .take()
            .into_iter()
            .rev()
            .filter(|condition| seen.insert(condition.subject.clone()))
            .collect();
        latest.reverse();
        self.queue.replace(latest.into());
    }

    /// Never returns.
    pub async fn deliver(&self, on_condition: &Hook, store: &Store, trouble: Trouble) {
        // The faults that the hook knows of. To it, everything else is ok.
        // What it last heard before a restart is not known, only that a recovery is owed.
        let open: Vec<Subject> = store.load(OPEN_FAULTS).await.ok().flatten().unwrap_or_default();
        let mut told: BTreeMap<_, _> = open.into_iter().map(|subject| (subject, Reason::Pending)).collect();
        loop {
            while self.queue.borrow().is_empty() {
                self.queued.notified().await;
            }
            if pause::wait_out(store).await {
                self.keep_only_latest();
            }
            let next = self.queue.borrow_mut().pop_front();
            let Some(Condition { subject, state, reason, message, hint, .. }) = next else { continue };
            let before = if reason == Reason::Ok {
                told.remove(&subject)
            } else {
                told.insert(subject.clone(), reason)
            };
            if before.unwrap_or(Reason::Ok) == reason {
                continue;
            }
            if let Err(error) = store.save(OPEN_FAULTS, &told.keys().collect::<Vec<_>>()).await {
                tracing::debug!("{error}");
            }
            let variables = [
                ("HOSTKEEL_SUBJECT", subject.to_string()),
                ("HOSTKEEL_STATE", state.to_string()),
                ("HOSTKEEL_REASON", reason.to_string()),
                ("HOSTKEEL_MESSAGE", message),
                ("HOSTKEEL_HINT", hint),
            ];
            let failed = |error| {
                Verdict::new(
                    Reason::HookFailed,
                    format!("on_condition, for {subject}: {error}"),
                    "Mend the hook; this clears when it next succeeds",
                )
            };
            trouble.set(hook::run(on_condition, &variables, hook::AtExit::Kill).await.err().map(failed));
        }
    }
}
