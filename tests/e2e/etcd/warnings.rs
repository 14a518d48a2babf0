//! Early warnings that need a short `every`, or only one member. `control_plane` has the rest.

use std::fs;
use std::net::TcpListener;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::{sandbox, wait};

use super::{SUBJECT, section};
use crate::services::etcd::{Etcd, delay_syncs};

#[test]
fn one_slow_sync_raises_nothing_and_a_slow_disk_warns_until_it_is_fast_again() {
    sandbox::isolated(|| {
        let ((etcd, pid), agent) = (Etcd::start_3_5(&[]), Agent::running(&section("")));
        let put = || etcd.ctl(&["put", "key", "value"]);
        agent.await_reason(SUBJECT, "Ok");
        let slow = delay_syncs(pid, 1.5);
        put();
        drop(slow);
        (0..3).for_each(|_| drop(put()));
        assert_eq!(agent.check(SUBJECT).reason, "Ok");
        assert!(!agent.log().contains("SlowDisk"));

        let slow = delay_syncs(pid, 1.5);
        (0..3).for_each(|_| drop(put()));
        agent.await_message(SUBJECT, "SlowDisk", "took over 0.");
        drop(slow);
        wait::until("the warning ends", || {
            std::thread::sleep(std::time::Duration::from_secs(1));
            put();
            agent.condition(SUBJECT).unwrap().reason == "Ok"
        });
        assert_eq!(agent.log().matches("SlowDisk").count(), 1);
    });
}

#[test]
fn a_lone_member_with_three_peers_lacks_two() {
    sandbox::isolated(|| {
        let _etcd = Etcd::start(&[]);
        assert!(
            Agent::new(&section("")).check(SUBJECT).message.starts_with("1 of 1 voter, leader default, ")
        );
        let found = Agent::new(&section("peers = ['127.0.1.1', '127.0.1.2', '127.0.1.3']")).check(SUBJECT);
        assert!(found.reason == "MemberDown" && found.message.contains("1 of 3 voters"), "{found:?}");
    });
}

#[test]
fn a_rollback_outlasts_new_writes_and_restarts_until_it_is_accepted() {
    sandbox::isolated(|| {
        let (mut etcd, mut agent) = (Etcd::start(&[]), Agent::new(&section("cluster = 'u-1'")));
        etcd.ctl(&["put", "/registry/namespaces/kube-system", r#"{"metadata": {"uid": "u-1"}}"#]);
        let snapshot = agent.path("snapshot");
        etcd.ctl(&["snapshot", "save", snapshot.to_str().unwrap()]);
        (0..3).for_each(|_| drop(etcd.ctl(&["put", "key", "value"])));
        agent.start();
        agent.await_reason(SUBJECT, "Ok");
        agent.stop();
        etcd.kill();
        let etcd = Etcd::restore(&snapshot);
        agent.start();
        agent.await_message(SUBJECT, "RolledBack", "from 5 to 2");
        (0..9).for_each(|_| drop(etcd.ctl(&["put", "key", "value"])));
        agent.stop();
        agent.start();
        agent.await_message(SUBJECT, "RolledBack", "from 5 to 2");
        assert!(agent.cli(&["accept", SUBJECT]).success().contains("revision 11"));
        agent.await_reason(SUBJECT, "Ok");
        fs::write(agent.path("state/revision-etcd-main.json"), "damaged").unwrap();
        assert!(agent.check(SUBJECT).hint.contains("hostkeel accept"));
    });
}

#[test]
fn one_lost_request_raises_nothing() {
    sandbox::isolated(|| {
        let (_etcd, listener) = (Etcd::start(&[]), TcpListener::bind("127.0.0.1:3379").unwrap());
        let agent = Agent::running(&section("").replace("2379", "3379"));
        for (number, client) in listener.incoming().take(24).flatten().enumerate() {
            if number % 6 == 5 {
                continue;
            }
            let server = std::net::TcpStream::connect("127.0.0.1:2379").unwrap();
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut from, &mut to);
                    to.shutdown(std::net::Shutdown::Write)
                });
            }
        }
        assert!(agent.log().contains("etcd:main") && !agent.log().contains("Unhealthy"));
    });
}
