//! Each fault is made, named and fixed.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;

use super::disk::{Disk, in_sandbox, retry};

const DATA: &str = "mount:data";

/// With a probe only once an hour, a fault must show by an event or a sign.
const SELDOM: &str = "1h";
const OFTEN: &str = "300ms";

fn watching(probe_every: &str) -> Agent {
    let config =
        format!("[mount.data]\npath = '/mnt/etcd'\nprobe_every = '{probe_every}'\nprobe_timeout = '1m'");
    let agent = Agent::running(&config);
    agent.await_reason(DATA, "Ok");
    agent
}

/// The daemon and `check` must agree, and name the volume.
#[track_caller]
fn expect(agent: &Agent, disk: &Disk, reason: &str) {
    let condition = agent.await_reason(DATA, reason);
    assert!(
        condition.message.contains("/mnt/etcd") && condition.message.contains(&disk.node),
        "{condition:?}"
    );
    assert_eq!(condition.hint.is_empty(), reason == "Ok");
    assert_eq!(agent.check(DATA).reason, reason);
}

fn remount(agent: &Agent, disk: &Disk, fix: impl FnOnce()) {
    disk.unmount();
    agent.await_reason(DATA, "NotMounted");
    fix();
    disk.mount("/mnt/etcd", "defaults");
    expect(agent, disk, "Ok");
}

fn faults_of_every_kind(kind: &'static str) {
    let disk = Disk::mounted(kind, "/mnt/etcd");
    let agent = watching(SELDOM);
    retry("mount -o remount,ro /mnt/etcd");
    expect(&agent, &disk, "ReadOnly");
    shell("mount -o remount,rw /mnt/etcd");
    expect(&agent, &disk, "Ok");
    disk.resize("0");
    expect(&agent, &disk, "DeviceGone");
    remount(&agent, &disk, || disk.format());
    drop(agent);

    let agent = watching(OFTEN);
    shell("fallocate -l $(($(df -B1 --output=avail /mnt/etcd | tail -1) / 100 * 93)) /mnt/etcd/most");
    expect(&agent, &disk, "LowSpace");
    shell("cat /dev/zero > /mnt/etcd/rest || sync -f /mnt/etcd; cat /dev/zero >> /mnt/etcd/rest || true");
    expect(&agent, &disk, "Full");
    shell("rm /mnt/etcd/most /mnt/etcd/rest; sync -f /mnt/etcd");
    expect(&agent, &disk, "Ok");
}

#[test]
fn ext4_goes_read_only_vanishes_and_fills_up() {
    in_sandbox(|| faults_of_every_kind("ext4"));
}

#[test]
fn xfs_goes_read_only_vanishes_and_fills_up() {
    in_sandbox(|| faults_of_every_kind("xfs"));
}

#[test]
fn btrfs_goes_read_only_vanishes_and_fills_up() {
    in_sandbox(|| faults_of_every_kind("btrfs"));
}

#[test]
fn a_shutdown_shows_without_a_timed_probe() {
    in_sandbox(|| {
        for kind in ["ext4", "xfs"] {
            let disk = Disk::mounted(kind, "/mnt/etcd");
            let agent = watching(SELDOM);
            shell("xfs_io -x -c shutdown /mnt/etcd");
            expect(&agent, &disk, "IoError");
            remount(&agent, &disk, || ());
            disk.unmount();
        }
    });
}

#[test]
fn an_ext4_error_shows_without_a_timed_probe_and_stays_until_fsck() {
    in_sandbox(|| {
        let disk = Disk::new("ext4");
        disk.mount("/mnt/etcd", "errors=remount-ro");
        let agent = watching(SELDOM);
        disk.trigger_ext4_error();
        expect(&agent, &disk, "ReadOnly");
        remount(&agent, &disk, || disk.fsck());

        shell("mount -o remount,errors=continue /mnt/etcd");
        disk.trigger_ext4_error();
        expect(&agent, &disk, "FsErrors");
        remount(&agent, &disk, || disk.fsck());
    });
}

#[test]
fn btrfs_reports_a_bad_checksum_and_its_own_turn_to_read_only() {
    in_sandbox(|| {
        let disk = Disk::mounted("btrfs", "/mnt/etcd");
        let agent = watching(SELDOM);
        let image = &disk.image;
        shell("seq -f 'to be damaged %g' 9999 > /mnt/etcd/file");
        remount(&agent, &disk, || {
            let offset = format!("$(grep -abom1 'damaged 5000' {image} | cut -d: -f1)");
            shell(&format!("echo x | dd of={image} bs=1 seek={offset} conv=notrunc status=none"));
        });
        shell("! cat /mnt/etcd/file");
        expect(&agent, &disk, "FsErrors");
        shell("rm /mnt/etcd/file; btrfs device stats -z /mnt/etcd");
        expect(&agent, &disk, "Ok");

        disk.resize("1M");
        shell("touch /mnt/etcd/file; ! btrfs filesystem sync /mnt/etcd");
        expect(&agent, &disk, "ReadOnly");
        remount(&agent, &disk, || disk.format());
    });
}

#[test]
fn a_disk_that_fails_only_its_writes_is_found_by_the_probe() {
    in_sandbox(|| {
        // With no journal to abort, ext4 stays writable on a disk that takes no data.
        let disk = Disk::new("ext4");
        shell(&format!("tune2fs -O ^has_journal {}", disk.node));
        disk.mount("/mnt/etcd", "errors=continue");
        let agent = watching(OFTEN);
        disk.resize("2K");
        expect(&agent, &disk, "IoError");
        remount(&agent, &disk, || disk.format());
    });
}

#[test]
fn inodes_count_as_space_does() {
    in_sandbox(|| {
        let disk = Disk::mounted("ext4", "/mnt/etcd");
        // A probe holds an inode for a moment, so they are counted before the first.
        let free = shell("df --output=iavail /mnt/etcd | tail -1");
        let agent = watching(OFTEN);
        shell(&format!("cd /mnt/etcd; touch $(seq -f f%g $(({free} - 10)))"));
        expect(&agent, &disk, "LowSpace");
        assert!(agent.check(DATA).message.contains("inodes"));
        retry("touch /mnt/etcd/g{1..10}");
        expect(&agent, &disk, "Full");
        shell("rm /mnt/etcd/f*");
        expect(&agent, &disk, "Ok");
    });
}
