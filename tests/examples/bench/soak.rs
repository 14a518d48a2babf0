//! Five-second tokens, reloads, and faults of the issuer, a disk and a route, all at once.

use std::fs;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::process::shell;
use hostkeel_tests::server::Response;

use crate::host::{Host, MOUNT_FAULT, ROUTE_FAULT};
use crate::measure::{Growth, row};

pub fn run(minutes: u64) {
    let imds = Imds::fresh(5);
    let config = |round: u64| {
        format!(
            "on_condition = ['true']\nmetrics.textfile = 'metrics'\n{}{}",
            Host::config(&imds),
            imds.section(&format!("t{}", round % 3))
        )
    };
    let mut agent = Host::agent(&config(0));
    agent.start();
    agent.token("storage");
    let (agent, end) = (&agent, Instant::now() + Duration::from_secs(minutes * 60));
    let again = |pause_ms, step: &mut dyn FnMut(u64)| repeat_until(end, pause_ms, step);
    let toggle = |commands: [&str; 2]| {
        again(3000, &mut |_| drop(shell(&format!("{}; sleep 0.5; {}", commands[0], commands[1]))))
    };

    let mut growth = Growth::default();
    let (reads, reloads) = thread::scope(|scope| {
        scope.spawn(|| toggle(MOUNT_FAULT));
        scope.spawn(|| toggle(ROUTE_FAULT));
        scope.spawn(|| again(6000, &mut |_| imds.set_fault(random_fault())));
        scope.spawn(|| again(2000, &mut |_| drop(fs::remove_file(agent.path("run/files/ca.crt")))));
        let reloads = scope.spawn(|| again(5000, &mut |round| agent.reload(&config(round))));
        let read = |_| {
            assert!(
                imds::claims(&fs::read_to_string(agent.token_file("storage", "token")).unwrap()).is_some()
            )
        };
        let reads = scope.spawn(move || again(1, &mut { read }));
        again(2000, &mut |_| growth.sample(agent.pid()));
        (reads.join().unwrap(), reloads.join().unwrap())
    });
    imds.set_fault(None);
    agent.cli(&["wait", "token", "mount:events", "route:peers", "file"]).success();
    assert!(!agent.log().contains("panic"));

    let changes = agent.log().lines().count();
    row(
        "Soak",
        format!("{minutes} minutes, {reads} reads and none bad, {reloads} reloads, {changes} log entries"),
    );
    growth.assert_none();
}

/// Repeats `step` until `end`, with random pauses of up to `pause_ms`, and gives the number of rounds.
pub fn repeat_until(end: Instant, pause_ms: u64, step: &mut dyn FnMut(u64)) -> usize {
    let rounds = (0..).take_while(|_| Instant::now() < end).inspect(|&round| {
        step(round);
        sleep(Duration::from_millis(fastrand::u64(..=pause_ms)));
    });
    rounds.count()
}

/// Half of the time, none.
pub fn random_fault() -> Option<Response> {
    let faults = [imds::error(500, "down"), Response::Hang, Response::Close, Response::new(200, "<html>")];
    fastrand::choice(faults).filter(|_| fastrand::bool())
}
