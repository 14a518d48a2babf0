//! Mistakes in the config of a restart.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::{sandbox, wait};

use super::hosts::{Hosts, LOCKED};
use super::program::{IDLE, Program};
use super::{SUBJECT, await_words, section, write_old};
use crate::services::etcd::{self, Etcd};

fn other_etcd() -> String {
    format!("[etcd.other]\nurl = '{}'\n", etcd::URL)
}

#[test]
fn a_lock_in_another_etcd_than_the_process_runs_blocks_the_restart() {
    sandbox::isolated(|| {
        let (hosts, _other) = (Hosts::start(1), Etcd::start(&[]));
        let keys = |lock| format!("signal = 'TERM'\nallow_downtime = true\netcd_lock = '{lock}'\n");
        let agent = hosts.agent(0, &(keys("other") + &other_etcd()));
        wait::until("it is held back until its token has expired", || {
            assert_eq!(hosts.starts(), [1]);
            agent.condition(SUBJECT).is_some_and(|condition| condition.reason == "TokenExpired")
        });
        await_words(&agent, "TokenExpired", "127.0.0.1:2379, but the process runs the one at 127.0.1.1:4001");
        agent.reload(&hosts.config(0, &keys("main")));
        hosts.managers[0].await_starts(2);
    });
}

#[test]
fn a_config_that_can_never_restart_says_so_at_the_start() {
    sandbox::isolated(|| {
        let (imds, _etcd, mut agent) = (Imds::fresh(86400), Etcd::start(&[]), Agent::new(""));
        let store = |name: &str| format!("file://{}", agent.path(name).display());
        let flags = ["--client-urls=https://__name__:2379", &format!("--backup-store={}", store("main"))];
        let _manager = Program::start(&["etcd-manager", flags[0], flags[1]], IDLE);
        let _plain = Program::start(&["uploader"], IDLE);
        let _apart = Program::start(
            &["apart"],
            &format!("exec unshare --net bash -c 'exec -a apart sh -c \"sleep infinity; :\" {}'", flags[0]),
        );
        let mut sections = imds.section("storage") + &other_etcd();
        sections +=
            "[etcd.events]\nurl = 'http://127.0.0.1:4002'\n[etcd.far]\nurl = 'http://192.0.2.1:2379'\n";
        for name in ["main", "events"] {
            sections += &format!("[backup.{name}]\nurl = '{}'\n", store(name));
            write_old(&agent, &format!("{name}/backup"), "data");
        }
        let config =
            |program, keys| sections.clone() + &section(&[program], &format!("signal = 'TERM'\n{keys}"));

        let lone_member = "etcd_lock = 'other'\nkops_backup = 'main'";
        agent.configure(&config("etcd-manager", lone_member));
        agent.start();
        wait::until("it is judged", || agent.condition(SUBJECT).is_some_and(|now| now.reason != "Pending"));
        let blocked = agent.condition(SUBJECT).unwrap();
        assert_eq!(blocked.reason, "RestartBlocked");
        assert!(blocked.message.contains("never be restarted") && blocked.hint.contains("allow_downtime"));
        assert!(!agent.log().contains("Wait:"));

        for (program, keys, cause) in [
            ("etcd-manager", "kops_backup = 'main'", "it runs an etcd member"),
            ("etcd-manager", "etcd_lock = 'events'", "the process runs the one at port 2379"),
            ("etcd-manager", "etcd_lock = 'far'", "not an address of this host"),
            ("etcd-manager", "etcd_lock = 'other'", "kops_backup is not set"),
            ("etcd-manager", "etcd_lock = 'other'\nkops_backup = 'events'", "kops_backup names"),
            ("uploader", "etcd_lock = 'other'", "the process runs no etcd"),
            ("apart", "etcd_lock = 'other'", "a network namespace of its own"),
        ] {
            agent.reload(&config(program, keys));
            await_words(&agent, "RestartBlocked", cause);
        }
    });
}

/// In each round, a member stops only after its lease has ended, while one host has a mistake in its config.
#[test]
fn two_members_are_never_down_together_whatever_slips_slow_stops_and_kills_are_drawn() {
    sandbox::isolated(|| {
        let seed = std::env::var("HOSTKEEL_SEED").map_or(12, |seed| seed.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(seed);
        let (hosts, _other) = (Hosts::start(3), Etcd::start(&[]));
        let right = |host| hosts.config(host, &format!("{LOCKED}restart_timeout = '1s'\n")) + &other_etcd();
        let twice = |host| {
            let config = right(host);
            let consumer = &config[config.find("[consumer.").unwrap()..config.find("[etcd.other]").unwrap()];
            config.clone() + &consumer.replace("consumer.main", "consumer.twin")
        };
        let mut slips: [&dyn Fn(usize) -> String; 6] = [
            &|host| right(host).replace("etcd_lock = 'main'", "etcd_lock = 'other'\nallow_downtime = true"),
            &|host| right(host).replace("etcd_lock = 'main'", ""),
            &|host| right(host).replace(&format!(":500{host}"), &format!(":500{}", (host + 1) % 3)),
            &|host| right(host).replace("etcd_lock", "allow_downtime = true\netcd_lock"),
            &|host| right(host).replace("peers = ", "# "),
            &twice,
        ];
        random.shuffle(&mut slips);
        let mut agents = [0, 1, 2].map(|host| Agent::running(&right(host)));
        for slip in slips {
            let careless = random.usize(..3);
            for (host, agent) in agents.iter().enumerate() {
                agent.reload(&if host == careless { slip(host) } else { right(host) });
                hosts.managers[host].switch("linger", true);
            }
            let is_lingering = |host: &usize| hosts.managers[*host].path("lingering").exists();
            let stopping = wait::for_value(|| (0..3).find(is_lingering).ok_or("no member is told to stop"));
            let killed = [Some(stopping), Some(random.usize(..3)), None][random.usize(..3)];
            killed.into_iter().for_each(|host| agents[host].kill());
            let waiting = (0..3).find(|host| ![stopping, careless].contains(host)).unwrap();
            if killed == Some(waiting) {
                agents[waiting].start();
            }
            hosts.await_held_by_slow_stop(&agents[waiting]);
            hosts.managers.iter().for_each(|manager| manager.switch("linger", false));
            wait::until("the member stops", || !is_lingering(&stopping));
            killed.into_iter().filter(|&host| host != waiting).for_each(|host| agents[host].start());
        }
        drop(agents);
        hosts.assert_no_two_were_down();
    });
}
