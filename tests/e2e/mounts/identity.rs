//! Whether the right disk is at the path.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::wait;

use super::disk::{Disk, in_sandbox, retry};

fn section(name: &str, keys: &str) -> String {
    format!("[mount.{name}]\nprobe_timeout = '1m'\n{keys}\n")
}

#[test]
fn absent_unmounted_and_wrong_disks_are_told_apart_by_label_uuid_and_link() {
    in_sandbox(|| {
        shell("for dir in /sys/class/block /run; do mount -t tmpfs tmpfs $dir; done");
        let other = Disk::new("ext4");
        for kind in ["ext4", "xfs", "btrfs"] {
            let disk = Disk::new(kind);
            // With no udev, the agent reads the label of each disk that it finds listed.
            for name in [&other.node, &disk.node].map(|node| node.trim_start_matches("/dev/")) {
                shell(&format!("ln -sfn /sys/devices/virtual/block/{name} /sys/class/block/{name}"));
            }
            let uuid = shell(&format!("ln -sf {0} /mnt/lun0; blkid -p -o value -s UUID {0}", disk.node));
            let devices = [
                ("label", format!("LABEL={}", disk.label)),
                ("uuid", format!("UUID={}", uuid.to_uppercase())),
                ("link", "/mnt/lun0".into()),
            ];
            let keys = |device| format!("path = '/mnt/etcd'\nprobe_every = '1s'\ndevice = '{device}'");
            let agent = Agent::running(
                &devices.each_ref().map(|(name, device)| section(name, &keys(device))).concat(),
            );
            let expect = |reason, words: &str| {
                for (name, _) in &devices {
                    let condition = agent.await_reason(&format!("mount:{name}"), reason);
                    assert!(condition.message.contains(words), "{kind}: {condition:?}");
                }
            };
            expect("NotMounted", &format!("is attached as {}", disk.node));
            other.mount("/mnt/etcd", "defaults");
            expect("WrongDevice", &other.node);
            other.unmount();
            disk.mount("/mnt/etcd", "defaults");
            expect("Ok", "takes writes");
            disk.unmount();
            expect("NotMounted", "is attached");
            disk.resize("0");
            expect("DeviceGone", "is not attached");
        }
    });
}

#[test]
fn the_root_disk_is_no_dedicated_volume_but_may_hold_a_plain_directory() {
    in_sandbox(|| {
        shell("mkdir /mnt/etcd; mount --bind / /mnt/etcd");
        let keys = "path = '/mnt/etcd'\nprobe = false";
        let agent =
            Agent::new(&(section("own", keys) + &section("plain", &format!("{keys}\ndedicated = false"))));
        assert_eq!(agent.check("mount:own").reason, "OnRootDisk");
        let plain = agent.check("mount:plain");
        assert!(["Ok", "LowSpace"].contains(&plain.reason.as_str()), "{plain:?}");
    });
}

#[test]
fn a_plain_directory_is_judged_by_whichever_filesystem_holds_it() {
    in_sandbox(|| {
        let _disk = Disk::mounted("btrfs", "/mnt/var lib");
        shell("ln -s 'var lib' /mnt/link");
        let agent = Agent::running(&section("data", "path = '/mnt/link/etcd'\ndedicated = false"));
        agent.await_reason("mount:data", "NotMounted");
        shell("btrfs subvolume create /mnt/link/etcd");
        assert!(agent.await_reason("mount:data", "Ok").message.contains("takes writes"));
        retry("mount -o remount,ro '/mnt/var lib'");
        agent.await_reason("mount:data", "ReadOnly");
    });
}

#[test]
fn a_mount_that_hides_the_disk_is_noticed() {
    in_sandbox(|| {
        let disk = Disk::mounted("ext4", "/mnt/disks/etcd");
        let agent = Agent::running(&section("data", "path = '/mnt/disks/etcd'"));
        for (cover, reason) in [("/mnt/disks/etcd", "WrongDevice"), ("/mnt/disks", "NotMounted")] {
            shell(&format!("mount -t tmpfs cover {cover}"));
            let message = agent.await_reason("mount:data", reason).message;
            assert!(message.contains(&disk.node) && message.contains("tmpfs on cover"), "{message}");
            retry(&format!("umount {cover}"));
            agent.await_reason("mount:data", "Ok");
        }
    });
}

#[test]
fn a_glob_finds_volumes_as_they_arrive_and_the_worst_decides() {
    in_sandbox(|| {
        let config = section("data", "path = '/mnt/master-*'\ncount = 2");
        let agent = Agent::running(&format!("startup_grace = '1h'\n{config}"));
        let _main = Disk::mounted("ext4", "/mnt/master-main");
        wait::until("one has arrived", || {
            agent
                .condition("mount:data")
                .is_some_and(|it| it.reason == "Pending" && it.message.contains("1 of the 2"))
        });
        assert_eq!(agent.check("mount:data").reason, "NotMounted");

        shell("mkdir /mnt/master-of-last-year; mount --bind /mnt/master-main /mnt/master-of-last-year");
        assert!(agent.check("mount:data").message.contains("1 of the 2"));
        retry("umount /mnt/master-of-last-year");
        let events = Disk::mounted("ext4", "/mnt/master-events");
        agent.await_reason("mount:data", "Ok");
        retry("mount -o remount,ro /mnt/master-events");
        let message = agent.await_reason("mount:data", "ReadOnly").message;
        assert!(message.contains("master-events") && !message.contains("master-main"), "{message}");
        events.unmount();
        assert!(agent.check("mount:data").message.contains("nothing is mounted on /mnt/master-events"));

        shell("mkdir /mnt/master-{1..64}");
        assert!(agent.check("mount:data").message.contains("limit of 64"));
    });
}

#[test]
fn etcds_disk_must_outlast_a_reboot_and_another_in_its_place_fails_until_it_is_accepted() {
    in_sandbox(|| {
        let (first, second) = (Disk::mounted("ext4", "/mnt/etcd"), Disk::new("xfs"));
        let uuid = |disk: &Disk| shell(&format!("blkid -p -o value -s UUID {}", disk.node));
        let set_fstab =
            |source: &str| shell(&format!("echo '{source} /mnt/etcd auto defaults 0 2' >/etc/fstab"));
        let mut agent = Agent::running(&section("etcd", "path = '/mnt/etcd'\nprobe_every = '300ms'"));
        let hint = agent.await_message("mount:etcd", "WontRestart", "neither /etc/fstab").hint;
        assert_eq!(hint, format!("Add `UUID={} /mnt/etcd ext4 defaults 0 2` to /etc/fstab", uuid(&first)));
        set_fstab(&first.node);
        agent.await_message("mount:etcd", "WontRestart", "may be another disk");
        set_fstab(&format!("UUID={}", uuid(&first)));
        agent.await_reason("mount:etcd", "Ok");

        agent.stop();
        first.unmount();
        second.mount("/mnt/etcd", "defaults");
        set_fstab(&format!("UUID={}", uuid(&second)));
        assert_eq!(agent.check("mount:etcd").reason, "WrongDevice");
        agent.start();
        agent.await_message("mount:etcd", "WrongDevice", &uuid(&first));
        assert!(agent.cli(&["accept", "mount:etcd"]).success().contains(&uuid(&second)));
        agent.await_reason("mount:etcd", "Ok");
    });
}
