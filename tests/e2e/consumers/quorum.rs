//! Restarts of a program that runs a real etcd member.

use std::fs;
use std::time::{Duration, Instant};

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::{sandbox, wait};

use super::await_held_back;
use super::hosts::{Hosts, LOCKED};
use super::program::{IDLE, Program};

#[test]
fn thirty_restarts_never_take_two_members_down_together() {
    sandbox::isolated(|| {
        let hosts = Hosts::start(3);
        let events = Program::start(&["etcd-manager", "--cluster-name=etcd-events", "--host=0"], IDLE);
        let agents = [0, 1, 2].map(|host| hosts.agent(host, LOCKED));
        for restarts in 1..=30 {
            wait::until("the next restart", || hosts.starts().iter().sum::<usize>() >= 3 + restarts);
        }
        drop(agents);
        hosts.assert_no_two_were_down();
        assert!(hosts.starts().iter().all(|&starts| starts > 1), "{:?}", hosts.starts());
        assert_eq!(events.starts(), 1);
    });
}

#[test]
fn nothing_is_restarted_while_a_member_is_down_or_cannot_be_asked() {
    sandbox::isolated(|| {
        let hosts = Hosts::start(3);
        let one_peer_missing = hosts.config(0, LOCKED).replace("127.0.1.2", "127.0.1.1");
        await_held_back(&Agent::running(&one_peer_missing), "member etcd-1");

        hosts.managers[2].switch("stay-down", true);
        shell(&format!("kill {}", hosts.managers[2].pid()));
        wait::until("it is down", || hosts.cluster.ctl(2, &["get", "x", "--command-timeout=1s"]).code != 0);
        let agent = hosts.agent(0, LOCKED);
        await_held_back(&agent, "member etcd-2");
        assert_eq!((hosts.starts(), hosts.is_locked(0)), (vec![1, 1, 1], false));

        hosts.managers[2].switch("stay-down", false);
        hosts.managers[0].await_starts(2);
        hosts.assert_no_two_were_down();
    });
}

#[test]
fn the_lock_outlives_its_agent_and_the_next_agent_releases_it_when_the_member_is_back() {
    sandbox::isolated(|| {
        let (hosts, keys) = (Hosts::start(3), format!("{LOCKED}restart_timeout = '10m'"));
        let mut killed = hosts.kill_agent_in_mid_restart(&keys);
        let other = hosts.agent(1, &keys);
        await_held_back(&other, "lock is held by");
        killed.start();
        wait::until("it follows the restart", || killed.cli(&["status"]).stdout.contains("the old etcd"));
        assert_eq!((hosts.starts(), hosts.is_locked(1)), (vec![2, 1, 1], true));

        hosts.managers[0].switch("linger", false);
        hosts.managers[1].await_starts(2);
        hosts.assert_no_two_were_down();
    });
}

#[test]
fn the_lock_of_an_agent_that_never_returns_ends_with_its_lease() {
    sandbox::isolated(|| {
        let (hosts, began) = (Hosts::start(3), Instant::now());
        let mut killed = hosts.kill_agent_in_mid_restart(&format!("{LOCKED}restart_timeout = '6s'"));
        hosts.managers[0].switch("linger", false);
        hosts.await_serving(0);
        let _other = hosts.agent(1, LOCKED);
        hosts.managers[1].await_starts(2);
        assert!(began.elapsed() > Duration::from_secs(18));

        killed.start();
        wait::until("it lets go of a lease that has ended", || {
            killed.log().contains("the new process is up")
        });
        hosts.assert_no_two_were_down();
    });
}

#[test]
fn a_lone_member_is_restarted_only_with_allow_downtime() {
    sandbox::isolated(|| {
        let hosts = Hosts::start(1);
        let agent = hosts.agent(0, "signal = 'TERM'");
        await_held_back(&agent, "it runs an etcd member");
        agent.reload(&hosts.config(0, LOCKED));
        await_held_back(&agent, "fewer than three voters");
        assert_eq!(hosts.starts(), [1]);
        agent.reload(&hosts.config(0, &format!("{LOCKED}allow_downtime = true\nrestart_timeout = '10m'")));
        // The second restart shows that the first one's lock was released.
        hosts.managers[0].await_starts(3);
    });
}

#[test]
fn a_member_that_has_been_added_and_not_started_holds_even_allowed_downtime_back() {
    sandbox::isolated(|| {
        let hosts = Hosts::start(1);
        hosts
            .cluster
            .ctl(0, &["member", "add", "new", "--learner", "--peer-urls=http://127.0.1.9:2380"])
            .success();
        await_held_back(&hosts.agent(0, &format!("{LOCKED}allow_downtime = true")), "it has not started");
        assert_eq!(hosts.starts(), [1]);
    });
}

/// This also shows that the other tests could fail.
#[test]
fn with_allow_downtime_and_no_lock_two_members_do_go_down_together() {
    sandbox::isolated(|| {
        let (hosts, keys) = (Hosts::start(2), "signal = 'TERM'\nallow_downtime = true");
        let _agents = (hosts.kill_agent_in_mid_restart(keys), hosts.agent(1, keys));
        hosts.managers[1].await_starts(2);
        assert!(fs::read_to_string(hosts.cluster.path("overlaps")).unwrap().starts_with("etcd-1 and etcd-0"));
    });
}

#[test]
fn a_member_that_stops_after_the_lease_has_ended_still_holds_the_others_back() {
    sandbox::isolated(|| {
        let (hosts, keys) = (Hosts::start(3), format!("{LOCKED}restart_timeout = '1s'"));
        let _killed = hosts.kill_agent_in_mid_restart(&keys);
        let other = hosts.agent(1, &keys);
        hosts.await_held_by_slow_stop(&other);
        assert_eq!((hosts.starts(), hosts.is_locked(1)), (vec![2, 1, 1], false));
        hosts.managers[0].switch("linger", false);
        hosts.managers[1].await_starts(2);
        hosts.assert_no_two_were_down();
    });
}
