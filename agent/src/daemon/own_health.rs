//! `agent:self`

use std::time::Duration;

use jiff::Timestamp;

use super::Runner;
use crate::act::pause::{self, Pause};
use crate::act::silence;
use crate::config::Subject;
use crate::duration::MINUTE;
use crate::health::{Fault, Findings, Reason, Troubles};
use crate::host::clock::shared_wait;

/// Never returns.
pub async fn keep(runner: &Runner, troubles: &Troubles) {
    let (mut changes, mut wake) = (troubles.subscribe(), runner.wake.subscribe());
    let mut damaged = runner.context.store.damaged.subscribe();
    loop {
        let next_end = post(runner, troubles).await;
        let left =
            next_end.map(|end| Duration::try_from(end.duration_since(Timestamp::now())).unwrap_or_default());
        tokio::select! {
            _ = changes.changed() => {}
            _ = damaged.changed() => {}
            _ = wake.changed() => {}
            () = tokio::time::sleep(left.into_iter().fold(shared_wait(MINUTE), Duration::min)) => {}
        }
    }
}

/// Gives the time at which the pause or the next silence ends.
pub async fn post(runner: &Runner, troubles: &Troubles) -> Option<Timestamp> {
    let store = &runner.context.store;
    let (pause, silences) = tokio::join!(pause::current(store), silence::current(store));
    let pause = pause.ok().flatten();
    let next_end = pause.and_then(|pause| pause.until).into_iter().chain(silences.values().copied()).min();
    runner.board.show_silences(silences);

    let mut findings = Findings::new(concat!("hostkeel ", env!("CARGO_PKG_VERSION"))).with(pause.map(paused));
    findings
        .faults
        .extend(troubles.subscribe().borrow().iter().map(|(part, fault)| fault.clone().with_key(part)));
    findings.faults.extend(store.damaged.borrow().iter().map(|path| {
        let message = format!("{} is damaged, or from a later release", path.display());
        Fault::new(Reason::StateDamaged, message, "Delete it, and restart hostkeel").with_key(path.display())
    }));
    runner.board.reporter(Subject::agent()).post(findings);
    next_end
}

fn paused(Pause { until, is_assumed }: Pause) -> Fault {
    let until = until.map_or("`hostkeel resume`".into(), |until| format!("{until:.0}"));
    let held = if is_assumed {
        "pause.json cannot be read, so hooks and restarts"
    } else {
        "hooks, pages and restarts"
    };
    Fault::new(
        Reason::Paused,
        format!("{held} are held back until {until}"),
        "Run `hostkeel resume` when the work is done",
    )
}
