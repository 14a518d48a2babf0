//! A restart and a reload leave the same files and conditions.

use std::fs;
use std::os::unix::fs::symlink;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::wait;
use nix::sys::signal::Signal;

use crate::mounts::disk::{Disk, in_sandbox};

#[test]
fn a_removed_sections_files_go_at_a_restart_too() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let copy = "[file.key]\nsource = 'key'\ntargets = ['run/files/key', 'kept']\n";
        let mut agent = Agent::new(&(imds.section("stays") + &imds.section("goes") + copy));
        agent.write("key", "secret");
        agent.start();
        agent.cli(&["wait"]).success();
        agent.stop();

        agent.configure(&imds.section("stays"));
        agent.start();
        wait::until("they are removed", || {
            !agent.token_file("goes", "token").exists() && !agent.path("run/files/key").exists()
        });
        assert!(agent.token_file("stays", "token").exists() && agent.path("kept").exists());
    });
}

#[test]
fn a_config_that_is_a_dangling_symlink_is_refused() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let mut agent = Agent::new("");
        agent.write("conf.d/dirs.toml", "runtime_dir = '../run'\nstate_dir = '../state'\nwatch_host = false");
        fs::remove_file(agent.path("hostkeel.toml")).unwrap();
        symlink(agent.write("real.toml", imds.section("t")), agent.path("hostkeel.toml")).unwrap();
        agent.start();
        let token = agent.token("t");
        fs::remove_file(agent.path("real.toml")).unwrap();
        agent.signal(Signal::SIGHUP);
        assert!(agent.await_reason("agent:self", "ReloadRefused").message.contains("symlink"));
        assert_eq!(agent.token("t"), token);
    });
}

#[test]
fn the_startup_grace_covers_only_what_has_never_been_seen() {
    in_sandbox(|| {
        let disk = Disk::mounted("ext4", "/mnt/seen");
        let mut agent = Agent::running(
            "startup_grace = '15m'\n[mount.seen]\npath = '/mnt/seen'\n[mount.late]\npath = '/mnt/late'",
        );
        agent.await_reason("mount:seen", "Ok");
        disk.unmount();
        let since = agent.await_reason("mount:seen", "NotMounted").since;
        agent.stop();
        agent.start();
        assert_eq!(agent.await_reason("mount:seen", "NotMounted").since, since);
        assert_eq!(agent.condition("mount:late").unwrap().reason, "Pending");
    });
}

#[test]
fn a_gauge_goes_when_its_section_changes() {
    isolated(|| {
        let config = |dir: &str| {
            format!("[metrics]\nlisten = '127.0.0.1:9169'\n[backup.b]\nurl = 'file://{dir}'\nmax_age = '1h'")
        };
        let mut agent = Agent::new("");
        agent.configure(&config(agent.write("backups/one.db", "data").parent().unwrap().to_str().unwrap()));
        agent.start();
        let has_gauge =
            || shell("curl -s 127.0.0.1:9169/metrics || true").contains("hostkeel_backup_timestamp_seconds{");
        wait::until("the gauge is there", has_gauge);
        agent.reload(&config("/no/such/directory"));
        assert!(!has_gauge());
    });
}

#[test]
fn a_disk_that_was_mounted_read_only_stays_ok_through_a_reload_and_a_restart() {
    in_sandbox(|| {
        let host = "watch_host = true\n[mount.root]\npath = '/'\nprobe = false\n";
        let (_data, rescue) = (Disk::mounted("ext4", "/mnt/data"), Disk::new("ext4"));
        let mut agent = Agent::running(host);
        agent.await_reason("mount:/mnt/data", "Ok");
        rescue.mount("/mnt/rescue", "ro");
        agent.await_reason("mount:/mnt/rescue", "Ok");

        agent.reload(&format!("{host}[mount.data]\npath = '/mnt/data'"));
        wait::until("the host's disks are surveyed again", || agent.condition("mount:/mnt/data").is_none());
        agent.stop();
        agent.start();
        agent.await_reason("mount:/mnt/rescue", "Ok");
        assert!(!agent.log().contains("ReadOnly"));
    });
}
