//! Three real nodes with the full config, while the backup store, the pager and one API server keep failing.

use std::fs;
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use hostkeel_tests::agent::Agent;
use hostkeel_tests::kubeadm::{GATEWAY, Program};
use hostkeel_tests::server::{Response, Server};
use hostkeel_tests::{imds, wait};

use crate::control_plane::ControlPlane;
use crate::measure::{Growth, row};
use crate::soak::{random_fault, repeat_until};

/// A receiver of pages that can be made to fail.
struct Pager {
    server: Server,
    fault: Arc<Mutex<Option<Response>>>,
    /// The host, subject and state of each page that it has accepted.
    accepted: Arc<Mutex<Vec<[String; 3]>>>,
}

impl Pager {
    fn start() -> Self {
        let (fault, accepted): (Arc<Mutex<Option<Response>>>, Arc<Mutex<Vec<_>>>) = Default::default();
        let shared = (fault.clone(), accepted.clone());
        let server = Server::start_on(&format!("{GATEWAY}:0"), None, move |request| {
            // To a pager, any 200 is a success.
            let fault = shared.0.lock().unwrap().clone();
            fault.filter(|fault| !matches!(fault, Response::Whole { status: 200, .. })).unwrap_or_else(|| {
                let page = request.json();
                shared
                    .1
                    .lock()
                    .unwrap()
                    .push(["host", "subject", "state"].map(|key| page[key].as_str().unwrap().into()));
                Response::new(200, "ok")
            })
        });
        Self { server, fault, accepted }
    }

    /// Without repeats, since a page may come more than once.
    fn states(&self, host: &str, subject: &str) -> Vec<String> {
        let accepted = self.accepted.lock().unwrap();
        let own = accepted.iter().filter(|page| page[0] == host && page[1] == subject);
        let mut states = Vec::from_iter(own.map(|page| page[2].clone()));
        states.dedup();
        states
    }
}

pub fn run(minutes: u64) {
    let (mut plane, pager) = (ControlPlane::start(3, 10), Pager::start());
    let configs = Vec::from_iter(plane.cluster.nodes.iter().map(|node| {
        let often = "[backup.main]\nevery = '5s'\nverify_every = '20s'";
        plane.config(node).replace("[backup.main]", often)
            + &format!("[paging]\nevery_change = true\n[notify.pager]\nurl = '{}'\n", pager.server.url)
    }));
    let start = |(node, config): (_, &String)| {
        let mut agent = plane.agent(node, config);
        agent.start();
        agent.cli(&["wait", "--strict", "--timeout=2m"]).success();
        agent
    };
    let agents: Vec<Agent> = plane.cluster.nodes.iter().zip(&configs).map(start).collect();

    let end = Instant::now() + Duration::from_secs(minutes * 60);
    let mut growths = [(); 3].map(|()| Growth::default());
    let (first, store_fault) = (&mut plane.cluster.nodes[0], &plane.store_fault);
    let (outages, faults, reads) = thread::scope(|scope| {
        scope.spawn(|| repeat_until(end, 20_000, &mut |_| *store_fault.lock().unwrap() = random_fault()));
        scope.spawn(|| repeat_until(end, 20_000, &mut |_| *pager.fault.lock().unwrap() = random_fault()));
        let outages = scope.spawn(|| {
            repeat_until(end, 60_000, &mut |_| {
                first.stop(Program::ApiServer);
                sleep(Duration::from_secs(fastrand::u64(5..40)));
                first.start(Program::ApiServer);
                first.await_ready(Program::ApiServer);
            })
        });
        // Each of these faults has a subject of its own, so that its pages can be told from the others.
        let faults = scope.spawn(|| {
            repeat_until(end, 5000, &mut |round| {
                let (agent, config) = (&agents[round as usize % 3], &configs[round as usize % 3]);
                agent.reload(&format!("{config}[reach.made-{round}]\nurl = 'tcp://127.0.0.1:1'\n"));
                agent.await_reason(&format!("reach:made-{round}"), "Refused");
                agent.reload(config);
            })
        });
        let reads = scope.spawn(|| {
            repeat_until(end, 10, &mut |round| {
                let token =
                    fs::read_to_string(agents[round as usize % 3].token_file("storage", "token")).unwrap();
                let expiry = imds::claims(&token).expect("a whole token")["exp"].as_i64().unwrap();
                assert!(expiry > jiff::Timestamp::now().as_second(), "an expired token");
            })
        });
        repeat_until(end, 2000, &mut |_| {
            growths.iter_mut().zip(&agents).for_each(|(growth, agent)| growth.sample(agent.pid()))
        });
        [outages, faults, reads].map(|thread| thread.join().unwrap()).into()
    });

    (*store_fault.lock().unwrap(), *pager.fault.lock().unwrap()) = (None, None);
    for round in 0..faults {
        let (host, subject) = (format!("cp{}", round % 3 + 1), format!("reach:made-{round}"));
        wait::until(&format!("{subject} is paged and resolved"), || {
            pager.states(&host, &subject) == ["fail", "ok"]
        });
    }
    for (index, agent) in agents.iter().enumerate() {
        agent.cli(&["wait", "--strict", "--timeout=6m"]).success();
        let is_true =
            |line: &&str| line.contains("reach:made-") || index == 0 && line.contains("reach:apiserver");
        let log = agent.log();
        let wrong = Vec::from_iter(
            log.lines().filter(|line| line.contains(" fail ") && !is_true(line) || line.contains("panic")),
        );
        assert!(wrong.is_empty() && log.contains("reach:made-"), "cp{}: {wrong:#?}", index + 1);
    }
    let pages = pager.accepted.lock().unwrap().len();
    row(
        "Soak on three nodes",
        format!("{minutes} minutes, {reads} reads and none bad, {outages} outages of an API server"),
    );
    row("  pages", format!("{pages} in all; {faults} made faults, each paged and resolved in order"));
    growths.iter().for_each(Growth::assert_none);
}
