//! Moves the stored state to the disk, once the disk takes it.

use tokio::time::{sleep, timeout};

use super::Runner;
use crate::duration::{MINUTE, SECOND};
use crate::health::{Fault, Reason, Trouble};
use crate::host::{store, unblock};

/// Never returns.
pub(super) async fn keep_on_disk(runner: &Runner, trouble: Trouble) {
    let (store, mut wake) = (&runner.context.store, runner.wake.subscribe());
    let dir = store.dir().to_owned();
    // A failure shows as soon as there is something to save.
    let _ =
        timeout(SECOND, unblock(move || store::make_private_dir(&dir).map(|()| store::sweep_drafts(&dir))))
            .await;
    loop {
        let error = store.flush().await.err();
        trouble.set(error.as_ref().map(|error| {
            let message =
                format!("a reboot would lose the agent's state, since state_dir cannot be written: {error}");
            Fault::new(
                Reason::StateUnsaved,
                message,
                "Make it writable; the state then moves there by itself",
            )
        }));
        // Commands leave state too, and most of them wake the agent.
        tokio::select! {
            () = store.has_unsaved.notified(), if error.is_none() => {}
            _ = wake.changed() => {}
            () = sleep(if error.is_some() { 2 * SECOND } else { 10 * MINUTE }) => {}
        }
    }
}
