//! Five-second tokens, reloads, and faults of the issuer, a disk and a route, all at once.

use std::fs;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::process::shell;
use hostkeel_tests::server::Response;

use crate::host::{Host, MOUNT_FAULT, ROUTE_FAULT};
use crate::measure::{mebibytes, row, status};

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
    let again = |pause_ms: u64, step: &mut dyn FnMut(u64)| {
        let rounds = (0..).take_while(|_| Instant::now() < end).inspect(|&round| {
            step(round);
            sleep(Duration::from_millis(fastrand::u64(..=pause_ms)));
        });
        rounds.count()
    };
    let toggle = |commands: [&str; 2]| {
        again(3000, &mut |_| drop(shell(&format!("{}; sleep 0.5; {}", commands[0], commands[1]))))
    };
    let issuer_faults = [
        Some(imds::error(500, "down")),
        Some(Response::Hang),
        Some(Response::Close),
        Some(Response::new(200, "<html>")),
        None,
        None,
        None,
        None,
    ];

    let mut samples = Vec::new();
    let (reads, reloads) = thread::scope(|scope| {
        scope.spawn(|| toggle(MOUNT_FAULT));
        scope.spawn(|| toggle(ROUTE_FAULT));
        scope.spawn(|| {
            again(6000, &mut |_| imds.set_fault(fastrand::choice(&issuer_faults).unwrap().clone()))
        });
        scope.spawn(|| again(2000, &mut |_| drop(fs::remove_file(agent.path("run/files/ca.crt")))));
        let reloads = scope.spawn(|| again(5000, &mut |round| agent.reload(&config(round))));
        let read = |_| {
            assert!(
                imds::claims(&fs::read_to_string(agent.token_file("storage", "token")).unwrap()).is_some()
            )
        };
        let reads = scope.spawn(move || again(1, &mut { read }));
        let descriptors = || fs::read_dir(format!("/proc/{}/fd", agent.pid())).unwrap().count() as f64;
        again(2000, &mut |_| {
            samples.push([mebibytes(agent.pid(), "VmRSS"), status(agent.pid(), "Threads"), descriptors()])
        });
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
    for (column, (name, slack)) in
        [("MiB resident", 0.25), ("threads", 1.0), ("descriptors", 2.0)].into_iter().enumerate()
    {
        let median = |part: &[[f64; 3]]| {
            let mut values: Vec<_> = part.iter().map(|sample| sample[column]).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        let fifths: Vec<_> = samples.chunks_exact(samples.len() / 5).map(median).collect();
        row(&format!("  {name}, the median of each fifth"), format!("{fifths:.1?}"));
        assert!(fifths[4] <= fifths[1] + slack, "{name} grow");
    }
}
