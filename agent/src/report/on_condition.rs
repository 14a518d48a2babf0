//! Tells the operator's hook of each change.

use std::cell::RefCell;

use crate::act::hook;
use crate::act::outbox::{self, Page, Receiver};
use crate::config::{Hook, Subject};
use crate::health::{Board, Condition, Reason, Trouble, Verdict};
use crate::host::store::Store;

struct OnCondition<'a> {
    /// A reload may change it, and must not cut a run short.
    hook: &'a RefCell<Option<Hook>>,
    trouble: Trouble,
}

/// Never returns.
pub async fn run(hook: &RefCell<Option<Hook>>, board: &Board, store: &Store, trouble: Trouble) {
    // Version 0.1.0 stored only the subjects that are owed a recovery.
    let open = async {
        let subjects: Vec<Subject> = store.load("open-faults").await.ok().flatten().unwrap_or_default();
        let unknown = |subject| Condition::new(subject, Verdict::pending(""));
        subjects.into_iter().map(unknown).collect()
    };
    outbox::run("on-condition", &OnCondition { hook, trouble }, board, store, open).await;
}

impl Receiver for OnCondition<'_> {
    const IS_PAGER: bool = false;

    fn is_own_failure(&self, subject: &Subject, reason: Reason) -> bool {
        *subject == Subject::agent() && reason == Reason::HookFailed
    }

    async fn deliver(&self, page: &Page, _: usize) -> bool {
        let Some(on_condition) = self.hook.borrow().clone() else { return false };
        let Condition { subject, worst: Verdict { state, reason, message, hint, .. }, .. } = &page.condition;
        let variables = [
            ("HOSTKEEL_SUBJECT", subject.to_string()),
            ("HOSTKEEL_STATE", state.to_string()),
            ("HOSTKEEL_REASON", reason.to_string()),
            ("HOSTKEEL_MESSAGE", message.clone()),
            ("HOSTKEEL_HINT", hint.clone()),
        ];
        let outcome = hook::run_as("on-condition", &on_condition, &variables).await;
        self.trouble.set(outcome.as_ref().err().map(|error| {
            let message = format!("on_condition, for {subject}: {error}");
            Verdict::new(
                Reason::HookFailed,
                message,
                "Fix the hook; the agent runs it again until it succeeds",
            )
        }));
        outcome.is_ok()
    }
}
