//! `verify = true` on a directory.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use hostkeel_tests::agent::Agent;
use hostkeel_tests::{sandbox, wait};

use super::snapshots::{GZIP, Snapshot};
use crate::services::etcd::{self, Etcd};

const MINUTE: Duration = Duration::from_secs(60);

pub fn agent(keys: &str) -> Agent {
    let agent = Agent::new("");
    agent.configure(&format!("[backup.main]\nurl = 'file://{}/'\n{keys}", agent.path("store").display()));
    agent
}

pub fn store(agent: &Agent, name: &str, bytes: &[u8], minutes_old: u32) {
    let draft = agent.write(&format!("store/{name}.part"), bytes);
    File::open(&draft).unwrap().set_modified(SystemTime::now() - minutes_old * MINUTE).unwrap();
    fs::rename(draft, agent.path(&format!("store/{name}"))).unwrap();
}

#[track_caller]
pub fn assert_checked(agent: &Agent, reason: &str, words: &str) {
    let checked = agent.check("backup:main");
    assert!(checked.reason == reason && checked.message.contains(words), "{checked:?}");
}

#[test]
fn a_bad_backup_names_the_newest_good_one_within_a_bounded_search() {
    sandbox::isolated(|| {
        let (agent, whole) = (agent("verify = true"), Snapshot::of_cluster("a-a").bytes());
        store(&agent, "good", &whole, 30);
        assert_checked(&agent, "Ok", "is whole, at revision 5; its owner was not checked");
        store(&agent, "cut", &whole[..8192], 20);
        assert_checked(&agent, "Corrupt", "cut cannot be restored: it is cut short, at 8192 of");
        store(&agent, "zeros", &[0; 9999], 19);
        assert_checked(&agent, "Corrupt", "the newest good backup is good, 30m old");
        let output = agent.cli(&["backup", "verify", "main", "--json"]);
        assert!(
            output.code == 1 && output.json()["backup"] == "zeros" && output.json()["newest_good"] == "good"
        );

        (1..=8).for_each(|number| store(&agent, &format!("byte-{number}"), b"x", number));
        assert_checked(&agent, "Corrupt", "no good backup was found among the 9 before it");
        assert!(!agent.path("state").exists());
    });
}

#[test]
fn an_unfinished_upload_never_counts() {
    sandbox::isolated(|| {
        let whole = Snapshot::of_cluster("a-a").bytes();
        for agent in [agent(""), agent("verify = true")] {
            store(&agent, "old.db", &whole, 3 * 24 * 60);
            for draft in ["new.db.part", ".new.db.Xy12Zq", "new.db.4f2a.partial", ".~tmp~/new.db"] {
                agent.write(&format!("store/{draft}"), &whole[..8192]);
            }
            agent.write(&format!("store/{}new.db", "d/".repeat(33)), &whole);
            assert_checked(&agent, "Stale", "old.db, is 3d old");
        }
        let plain = agent("");
        store(&plain, "new.db", &whole[..8192], 0);
        assert_checked(&plain, "Ok", "has 8 KiB; its content was not checked");

        let agent = agent("verify = true");
        let mut writer =
            File::options().append(true).open(agent.write("store/new.db", &whole[..8192])).unwrap();
        assert_checked(&agent, "CheckFailed", "still being written");
        writer.write_all(&whole[8192..]).unwrap();
        assert_checked(&agent, "Ok", "is whole");
    });
}

#[test]
fn the_layouts_of_the_usual_programs_are_followed() {
    sandbox::isolated(|| {
        let snapshot = Snapshot::of_cluster("a-a");
        let packed = fs::read(snapshot.derive("packed", GZIP)).unwrap();
        let manager = agent("verify = true\nmatch = '*/_etcd_backup.meta'");
        store(&manager, "1/etcd.backup.gz", &packed, 9);
        store(&manager, "1/_etcd_backup.meta", b"{}", 8);
        store(&manager, "2/etcd.backup.gz", &packed[..999], 7);
        assert_checked(&manager, "Ok", "KiB; 1/etcd.backup.gz was verified");
        store(&manager, "2/_etcd_backup.meta", b"{}", 6);
        assert_checked(&manager, "Corrupt", "the newest good backup is 1/etcd.backup.gz");
        store(&manager, "3/_etcd_backup.meta", b"{}", 5);
        assert_checked(&manager, "Corrupt", "3/etcd.backup.gz cannot be restored: it is missing");

        let gardener = agent("verify = true");
        store(&gardener, "v2/Incr-00000006-00000009-2.gz", b"events", 1);
        assert_checked(&gardener, "NoBackups", "no full snapshot");
        store(&gardener, "v2/Full-00000000-00000005-1.gz", &packed, 600);
        assert_checked(&gardener, "Ok", "v2/Full-00000000-00000005-1.gz was verified");
    });
}

#[test]
fn the_owner_is_known_from_etcd_and_while_it_is_down() {
    sandbox::isolated(|| {
        let (ours, theirs) = (Snapshot::of_cluster("a-a"), Snapshot::of_cluster("b-b"));
        let keys =
            format!("verify = true\nevery = '200ms'\netcd = 'main'\n[etcd.main]\nurl = '{}'\n", etcd::URL);
        let (pinned, mut agent) = (agent(&format!("{keys}cluster = 'A-A'")), agent(&keys));
        for agent in [&pinned, &agent] {
            store(agent, "ours", &ours.bytes(), 2);
            store(agent, "theirs", &theirs.bytes(), 1);
        }
        assert_checked(
            &pinned,
            "WrongCluster",
            "theirs holds cluster b-b, but the pin of [etcd.main] is cluster a-a",
        );
        assert_checked(&agent, "Ok", "its owner was not checked");

        let mut etcd = Etcd::restore(&ours.path("snapshot.db"));
        agent.start();
        agent.await_reason("etcd:main", "Ok");
        wait::until("the daemon names the good one", || {
            let condition = agent.await_reason("backup:main", "WrongCluster");
            condition.message.contains("the newest good backup is ours")
        });
        store(&agent, "ours-again", &ours.bytes(), 0);
        assert!(
            agent.await_reason("backup:main", "Ok").message.ends_with("(etcd is at 5); it is this cluster's")
        );

        etcd.kill();
        let file = theirs.path("snapshot.db");
        let output = agent.cli(&["backup", "verify", "--etcd", "main", "--file", file.to_str().unwrap()]);
        assert!(
            output.code == 1 && output.stdout.contains("first cluster seen by [etcd.main]"),
            "{output:?}"
        );
    });
}
