//! What counts as a backup, and how old it is, with `verify` and without.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use hostkeel_tests::agent::Agent;
use hostkeel_tests::{sandbox, wait};

use super::snapshots::Snapshot;
use super::verify::{agent, assert_checked, store};
use crate::mounts::disk;
use crate::services::etcd::{self, Etcd};

const THREE_DAYS: u32 = 3 * 24 * 60;

#[test]
fn notes_copies_and_error_pages_do_not_pass_for_a_fresh_backup() {
    sandbox::isolated(|| {
        let whole = Snapshot::of_cluster("a-a").bytes();
        let [plain, verifying] = [agent(""), agent("verify = true")];
        for agent in [&plain, &verifying] {
            store(agent, "old.db", &whole, THREE_DAYS);
            for note in ["backup.log", "old.db.sha256", "SHA256SUMS"] {
                store(agent, note, b"0123 old.db\n", 0);
            }
            store(agent, "etcd-snapshot-n1-1700000000", &whole, 0);
            assert_checked(agent, "Stale", "old.db, is 3d old");
        }
        store(&plain, "last-run", b"started\n", 1);
        assert_checked(&plain, "Stale", "old.db, is 3d old");
        for agent in [&plain, &verifying] {
            store(agent, "new.db", b"<html>502 Bad Gateway</html>", 0);
            assert_checked(agent, "Corrupt", "HTML");
            store(agent, "new.db", &whole, 0);
            assert_checked(agent, "Ok", "new.db");
        }
    });
}

#[test]
fn a_verdict_goes_when_its_backup_is_rotated_away() {
    sandbox::isolated(|| {
        let snapshot = Snapshot::of_cluster("a-a");
        let packed = fs::read(snapshot.derive("packed", super::snapshots::GZIP)).unwrap();
        let mut agent = agent("verify = true\nevery = '100ms'");
        store(&agent, "1.gz", &packed, 2);
        agent.start();
        agent.await_reason("backup:main", "Ok");
        store(&agent, "2.gz", &packed[..packed.len() - 99], 1);
        fs::remove_file(agent.path("store/1.gz")).unwrap();
        assert!(agent.await_reason("backup:main", "Corrupt").message.starts_with("2.gz"));
    });
}

#[test]
fn a_copy_is_told_by_its_revision_once_etcd_has_moved_on() {
    sandbox::isolated(|| {
        let snapshot = Snapshot::of_cluster("a-a");
        let _etcd = Etcd::restore(&snapshot.path("snapshot.db"));
        hostkeel_tests::process::shell(&format!("etcdctl --endpoints {} put later value", etcd::URL));
        let mut agent = agent(&format!(
            "verify = true\nevery = '200ms'\netcd = 'main'\n[etcd.main]\nurl = '{}'",
            etcd::URL
        ));
        store(&agent, "old.db", &snapshot.bytes(), THREE_DAYS);
        agent.start();
        wait::until("the old one is verified", || {
            fs::read_to_string(agent.path("state/backup-main.json")).is_ok_and(|text| text.contains("old.db"))
        });
        store(&agent, "copy.db", &snapshot.bytes(), 0);
        wait::until("the copy is stale", || {
            agent.await_reason("backup:main", "Stale").message.contains("copy.db, is 3d old by its revision")
        });
        assert!(!agent.log().contains("the newest backup, copy.db"), "{}", agent.log());
    });
}

#[test]
fn a_new_rke2_server_is_pending_and_its_snapshots_carry_their_keys() {
    sandbox::isolated(|| {
        let agent = Agent::new("");
        let name = agent.write("server/db/etcd/name", "n1");
        let keys = "resources: [{resources: [secrets], providers: [{aescbc: {keys: [{name: k, secret: a2tra2tra2tra2tra2traw==}]}}]}]";
        let configure = |file: &str| {
            agent.configure(&format!(
                "[etcd.main]\nurl = '{}'\nencryption_config = {:?}\n[backup.main]\nurl = 'file://{}/'\n\
                 match = 'etcd-snapshot-*'\nmax_age = '25h'\nverify = true\netcd = 'main'",
                etcd::URL,
                agent.write(file, keys),
                agent.path("server/db/snapshots").display()
            ))
        };
        configure("server/cred/encryption-config.json");
        assert_checked(&agent, "Pending", "first snapshot");
        File::open(name).unwrap().set_modified(SystemTime::now() - Duration::from_hours(26)).unwrap();
        assert_checked(&agent, "NoBackups", "snapshots");

        // Today's keys do not open this snapshot's secrets.
        agent.write("server/db/snapshots/etcd-snapshot-n1", Snapshot::of_cluster("a-a").bytes());
        assert_checked(&agent, "Ok", "is whole");
        configure("own-encryption.yaml");
        assert_checked(&agent, "UnknownEncryptionKey", "lacks");
    });
}

#[test]
fn a_directory_that_hangs_is_unknown() {
    sandbox::isolated(|| {
        let mut agent = agent("every = '100ms'");
        store(&agent, "1.db", b"data", 0);
        agent.start();
        agent.await_reason("backup:main", "Ok");
        let server = disk::mount_silent_filesystem(agent.path("store").to_str().unwrap());
        assert!(
            agent.await_reason("backup:main", "CheckFailed").message.contains("did not answer within 5s")
        );
        drop(server);
    });
}
