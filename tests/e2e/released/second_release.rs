//! The keys, files and fields that commit 2268bf4 added. These tests pass on that commit too.
//!
//! `stored/second-release` is a host on which it ran in /run/host. Where a record names what cannot be had again, such
//! as a file's ctime or a mount's id, the test puts today's in its place.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::certs::Certificate;
use hostkeel_tests::imds::{Behaviour, Imds};
use hostkeel_tests::process::{Background, shell};
use hostkeel_tests::{sandbox, wait};
use serde_json::{Value, json};

use super::stored::in_the_same_boot;
use super::{fixture, read};
use crate::mounts::disk::Disk;
use crate::services::etcd::Etcd;

const DIRECTORIES: &str = "runtime_dir = '/run/host/run'\nstate_dir = '/run/host/state'\n";

/// An agent that has not started, with that host's config and files.
fn upgraded() -> Agent {
    shell(&format!(
        "cp -r {:?} /run/host; chmod -R go= /run/host/{{state,run/private}}",
        fixture("stored/second-release")
    ));
    Agent::new(&read("stored/second-release/hostkeel.toml"))
}

fn edit(file: &str, change: impl FnOnce(&mut Value)) {
    let path = format!("/run/host/{file}");
    let mut record: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    change(&mut record["data"]);
    fs::write(path, record.to_string()).unwrap();
}

#[test]
fn every_key_loads_and_every_section_gets_its_subject() {
    sandbox::isolated(|| {
        let config = read("configs/every-key-2268bf4.toml");
        let agent = Agent::running(&config);
        agent.cli(&["validate"]).success();
        let sections = config.lines().filter_map(|line| line.strip_prefix('[')?.strip_suffix(']'));
        for subject in sections.filter(|name| name.contains('.')).map(|name| name.replace('.', ":")) {
            wait::until(&subject, || agent.condition(&subject).is_some());
        }
    });
}

#[test]
fn a_silence_the_age_of_a_fault_a_token_and_the_list_of_outputs_are_kept() {
    in_the_same_boot(|| {
        let mut agent = upgraded();
        edit("state/silences.json", |silences| silences["reach:closed"] = json!("2100-01-01T00:00:00.05Z"));
        assert_eq!(agent.cli(&["token", "entra"]).success(), "stored-entra-token");
        agent.configure(&format!("{DIRECTORIES}[reach.closed]\nurl = 'tcp://127.0.0.1:1'"));
        agent.start();
        assert_eq!(agent.await_reason("reach:closed", "Refused").since, "2026-12-31T10:46:23.221Z");
        wait::until("the silence shows", || agent.cli(&["status"]).stdout.contains("until 2100-01-01"));
        assert!(!fs::exists("/run/host/run/files/copy").unwrap(), "the copy of a removed section stays");
        agent.await_reason("agent:self", "Ok");
    });
}

#[test]
fn etcds_highest_revision_and_a_rollback_are_kept() {
    in_the_same_boot(|| {
        let (etcd, agent) = (Etcd::start(&[]), upgraded());
        assert!(agent.check("etcd:main").message.contains("went back from 21 to 1"));
        for _ in 0..21 {
            etcd.ctl(&["put", "key", "value"]);
        }
        assert_eq!(
            ["etcd:main", "etcd:restored"].map(|subject| agent.check(subject).reason),
            ["Ok", "RolledBack"]
        );
    });
}

#[test]
fn what_was_found_of_each_backup_is_kept() {
    in_the_same_boot(|| {
        let (etcd, mut agent) = (Etcd::start(&[]), upgraded());
        etcd.ctl(&["snapshot", "save", "/run/snapshot"]);
        // Each of these files would fail a new verification, so only the record can call one good.
        let replace = |store: &str, checked: &mut Value| {
            let path = format!("/run/host/{store}/{}", checked["name"].as_str().unwrap());
            shell(&format!("mkdir -p /run/host/{store}; head -c 16384 /run/snapshot >{path}"));
            let file = File::options().write(true).open(&path).unwrap();
            file.set_len(checked["size"].as_u64().unwrap()).unwrap();
            let inode = file.metadata().unwrap();
            let ctime = shell(&format!("date -u -d @{}.{:09} +%FT%T.%NZ", inode.ctime(), inode.ctime_nsec()));
            checked["version"] = json!(ctime);
            checked["at"] = json!(ctime);
        };
        edit("state/backup-main.json", |record| replace("backups", &mut record["latest"]));
        edit("state/backup-damaged.json", |record| {
            replace("damaged", &mut record["earlier"][0]);
            replace("damaged", &mut record["latest"]);
        });
        agent.start();
        agent.await_message("backup:main", "Ok", "is whole, at revision 1");
        agent.await_message("backup:damaged", "Corrupt", "the newest good backup is 1.db");
    });
}

#[test]
fn the_certificate_that_a_program_started_with_is_still_known() {
    in_the_same_boot(|| {
        let agent = upgraded();
        let arguments = ["-c", "sleep infinity; :", "--kubeconfig=/run/host/scheduler.conf"];
        let _scheduler = Background::spawn(Command::new("sh").args(arguments));
        let ca = Certificate::authority("ca", 999);
        let renewed = ca.issue(&["scheduler"], 365).kubeconfig(&ca);
        // The renewal must be clearly later than the program's start.
        wait::until("the old certificate is named", || {
            fs::write("/run/host/scheduler.conf", &renewed).unwrap();
            let found = agent.check("cert:scheduler");
            found.reason == "CertExpired" && found.message.contains("2021-01-01")
        });
    });
}

#[test]
fn a_restart_under_way_is_known_to_each_section() {
    in_the_same_boot(|| {
        let behaviour = Behaviour { lifetime: 3600, ..Behaviour::default() };
        let (_imds, mut agent) = (Imds::start_on("127.0.0.1:8000", behaviour), upgraded());
        agent.start();
        let await_words = |subject: &str, words: &str| {
            wait::until(words, || {
                agent.condition(subject).is_some_and(|found| found.message.contains(words))
            });
        };
        await_words("consumer:main", "is being restarted");
        await_words("consumer:other", "see consumer:main");
    });
}

#[test]
fn a_disk_that_came_read_only_is_still_no_fault() {
    in_the_same_boot(|| {
        shell("mount -t tmpfs tmpfs /mnt");
        let (disk, mut agent) = (Disk::new("ext4"), upgraded());
        disk.mount("/mnt/disk", "ro");
        let id: u32 = shell("findmnt -no ID /mnt/disk").parse().unwrap();
        let device = fs::metadata("/mnt/disk").unwrap().dev();
        edit("run/private/read-only-disks.boot", |record| record[1][0] = json!([device, id]));
        agent.configure(&format!("{DIRECTORIES}watch_host = true"));
        agent.start();
        agent.await_message("mount:/mnt/disk", "Ok", "read-only");
    });
}
