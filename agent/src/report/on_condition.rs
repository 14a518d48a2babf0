//! Tells the operator's hook of each fault that begins or ends.

use std::cell::RefCell;
use std::rc::Rc;

use super::pages::{Notice, Outbox, Receiver};
use crate::act::hook;
use crate::config::{Hook, Paging, Subject};
use crate::health::{Board, Fault, Reason, Trouble};
use crate::host::store::Store;
use crate::remote::webhook::Failure;

struct OnCondition<'a> {
    /// A reload may change it, and must not cut a run short.
    hook: &'a RefCell<Option<Hook>>,
    trouble: Trouble,
}

/// Never returns. `is_new` says that the last config had no hook.
pub async fn run(
    hook: &RefCell<Option<Hook>>,
    is_new: bool,
    board: &Rc<Board>,
    store: &Store,
    trouble: Trouble,
) {
    let own_failure = (Subject::agent(), Reason::HookFailed);
    let outbox = Outbox::new("on-condition".into(), own_failure, board.clone(), store.clone());
    outbox.keep(is_new);
    outbox.run(&OnCondition { hook, trouble }).await;
}

impl Receiver for OnCondition<'_> {
    const IS_FOR_PEOPLE: bool = false;
    const EARLIER_NAME: Option<&'static str> = Some("open-faults");

    fn rules(&self) -> Paging {
        Paging { every_change: true, ..Paging::default() }
    }

    fn joins_pages(&self) -> bool {
        true
    }

    async fn deliver(&self, notice: &Notice) -> Result<(), Failure> {
        let hook = self.hook.borrow().clone().ok_or_else(|| Failure::new("on_condition is gone"))?;
        let (condition, ended) = (notice.condition(), notice.ended());
        let variables = [
            ("HOSTKEEL_SUBJECT", condition.subject.to_string()),
            ("HOSTKEEL_STATE", condition.state.to_string()),
            ("HOSTKEEL_REASON", condition.reason.to_string()),
            ("HOSTKEEL_KEY", condition.key.clone()),
            ("HOSTKEEL_MESSAGE", condition.message.clone()),
            ("HOSTKEEL_HINT", condition.hint.clone()),
            ("HOSTKEEL_CAUSED_BY", condition.caused_by.as_ref().map(Subject::to_string).unwrap_or_default()),
            ("HOSTKEEL_ENDED_REASON", ended.map(|fault| fault.reason.to_string()).unwrap_or_default()),
            ("HOSTKEEL_ENDED_KEY", ended.map(|fault| fault.key.clone()).unwrap_or_default()),
        ];
        let outcome = hook::run_as("on-condition", &hook, &variables).await;
        outcome.map_err(|error| Failure::new(format!("on_condition, for {}: {error}", condition.subject)))
    }

    fn report(&self, failure: Option<&str>, _: usize) {
        let hint = "Fix the hook; the agent runs it again until it succeeds";
        self.trouble.set(failure.map(|message| Fault::new(Reason::HookFailed, message, hint)));
    }
}
