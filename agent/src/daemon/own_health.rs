//! `agent:self`

use std::time::Duration;

use jiff::Timestamp;

use super::Runner;
use crate::act::pause::{self, Pause};
use crate::act::silence;
use crate::config::Subject;
use crate::duration::MINUTE;
use crate::health::{Reason, Troubles, Verdict};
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
            () = tokio::time::sleep(left.unwrap_or(MINUTE).min(shared_wait(MINUTE))) => {}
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

    let mut verdicts: Vec<_> =
        troubles.subscribe().borrow().values().cloned().chain(pause.map(paused)).collect();
    verdicts.extend(store.damaged.borrow().iter().map(|path| {
        let message = format!("{} is damaged, or from a later release", path.display());
        Verdict::new(Reason::StateDamaged, message, "Delete it, and restart hostkeel")
    }));
    let healthy = || Verdict::ok(concat!("hostkeel ", env!("CARGO_PKG_VERSION")));
    runner.board.reporter(Subject::agent()).post(Verdict::worst(verdicts).unwrap_or_else(healthy));
    next_end
}

fn paused(Pause { until, is_assumed }: Pause) -> Verdict {
    let until = until.map_or("`hostkeel resume`".into(), |until| format!("{until:.0}"));
    let held = if is_assumed {
        "pause.json cannot be read, so hooks and restarts"
    } else {
        "hooks, pages and restarts"
    };
    Verdict::new(
        Reason::Paused,
        format!("{held} are held back until {until}"),
        "Run `hostkeel resume` when the work is done",
    )
}
