//! The probe does no harm, and its own troubles are not the disk's.

use hostkeel_tests::agent::{Agent, Condition, binary};
use hostkeel_tests::process::shell;
use hostkeel_tests::wait;

use super::disk::{Disk, in_sandbox, mount_silent_filesystem};

#[test]
fn the_probe_reaches_the_disk_and_leaves_nothing_behind() {
    in_sandbox(|| {
        let disk = Disk::new("ext4");
        disk.mount("/mnt/etcd", "noinit_itable");
        let state =
            || shell("ls -A /mnt/etcd; stat -c %y /mnt/etcd; stat -fc %d /mnt/etcd; sync -f /mnt/etcd");
        let (before, written) = (state(), disk.sectors_written());
        let agent = Agent::running("[mount.etcd]\npath = '/mnt/etcd'\nprobe_every = '1h'");
        agent.await_reason("mount:etcd", "Ok");
        assert!(disk.sectors_written() > written);
        assert_eq!(state(), before);
        // At the first try: nothing is held between rounds.
        shell("umount /mnt/etcd");
    });
}

#[test]
fn nothing_is_written_beneath_an_absent_mount_or_with_the_probe_off() {
    in_sandbox(|| {
        let disk = Disk::new("ext4");
        disk.mount("/mnt/beneath", "noinit_itable,noatime");
        shell("mkdir /mnt/beneath/etcd; sync -f /mnt/beneath");
        let written = disk.sectors_written();
        let agent = Agent::running(
            "[mount.etcd]\npath = '/mnt/beneath/etcd'\n[mount.off]\npath = '/mnt/beneath'\nprobe = false",
        );
        agent.await_reason("mount:etcd", "NotMounted");
        agent.await_reason("mount:off", "Ok");
        shell("sync -f /mnt/beneath");
        assert_eq!(disk.sectors_written(), written);
    });
}

#[test]
fn a_filesystem_that_never_answers_gets_one_probe_and_holds_nothing_up() {
    in_sandbox(|| {
        let server = mount_silent_filesystem("/mnt/silent");
        let config =
            |every| format!("[mount.m]\npath = '/mnt/silent'\nprobe_every = '{every}'\nprobe_timeout = '1s'");
        let probes = || shell("pgrep -x hostkeel-probe || true");
        let await_stuck = |agent: &Agent| {
            let is_stuck =
                |condition: Condition| condition.reason == "Hung" && condition.message.contains("probe");
            wait::until("the probe is stuck", || agent.condition("mount:m").is_some_and(is_stuck));
        };
        let mut agent = Agent::running(&config("20ms"));
        await_stuck(&agent);
        wait::until("the probe has started", || !probes().is_empty());
        let stuck = probes();
        assert_eq!(stuck.lines().count(), 1);
        wait::until("it holds only the directory", || {
            shell(&format!("ls /proc/{stuck}/fd")).lines().count() == 1
        });
        // The agent's handlers must not hear of what was meant for the child.
        shell(&format!("kill -TERM {stuck}"));
        agent.reload(&config("30ms"));
        assert_eq!(agent.check("mount:m").reason, "Hung");
        wait::until("only the first probe is left", || probes() == stuck);

        // The child shares the agent's memory, and may still be killed alone.
        shell(&format!("kill -KILL {stuck}"));
        wait::until("another probe is sent", || !["", &stuck].contains(&probes().as_str()));

        agent.stop();
        agent.start();
        await_stuck(&agent);
        drop(server);
        agent.await_reason("mount:m", "IoError");
    });
}

#[test]
fn neither_a_sandbox_nor_a_lack_of_rights_makes_a_healthy_disk_look_broken() {
    in_sandbox(|| {
        let _disk = Disk::mounted("ext4", "/mnt/home/disk");
        let agent = Agent::new("[mount.m]\npath = '/mnt/home/disk'\nprobe_timeout = '1m'");
        let (binary, config) = (binary(), agent.path("hostkeel.toml"));
        shell(&format!(
            "touch /mnt/hostkeel; mount --bind {binary:?} /mnt/hostkeel; cp {config:?} /mnt/c.toml"
        ));
        for (confine, words) in [
            ("mount -o remount,bind,ro /mnt/home/disk;", "read-only in the agent's sandbox"),
            ("mount -t tmpfs hide /mnt/home;", "out of the probe's reach"),
            ("mount -t tmpfs hide /mnt/home/disk;", "out of the probe's reach"),
            ("setpriv --reuid 65534 --regid 65534 --clear-groups", "may not probe"),
        ] {
            let report = shell(&format!(
                "unshare -m sh -ec '{confine} /mnt/hostkeel --config /mnt/c.toml check --json'"
            ));
            let condition = Condition::find(&report.parse().unwrap(), "mount:m").unwrap();
            assert!(condition.reason == "Ok" && condition.message.contains(words), "{condition:?}");
        }
    });
}
