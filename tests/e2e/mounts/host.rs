//! The disks that no section names.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::wait;
use nix::mount::{MsFlags, mount};

use super::disk::{Disk, in_sandbox, retry};

/// The machine's own root disk is not to be written to.
const HOST: &str = "watch_host = true\n[mount.root]\npath = '/'\nprobe = false\n";
const POD: &str = "/mnt/kubelet/pods/1/volumes/kubernetes.io~csi/data/mount";

/// The subjects of the disks that the test made. The machine's own are none of its business.
fn subjects(agent: &Agent, command: &str) -> Vec<String> {
    let report = agent.cli(&[command, "--json"]).json();
    let all =
        report["conditions"].as_array().unwrap().iter().map(|it| it["subject"].as_str().unwrap().to_owned());
    let mut ours: Vec<_> = all.filter(|subject| subject.starts_with("mount:/mnt/")).collect();
    ours.sort();
    ours
}

#[test]
fn a_healthy_host_is_quiet_and_each_disk_is_one_condition() {
    in_sandbox(|| {
        let (_data, archive) = (Disk::mounted("ext4", "/mnt/data"), Disk::new("ext4"));
        archive.mount("/mnt/archive", "ro");
        shell(
            r"cd /mnt; echo '/dev/any /mnt/archive ext4 noatime,ro 0 0' > /etc/fstab
            mkdir -p data/{lower,upper,work} b overlay snap $'caf\xe9' kubelet/pods/1/volume-subpaths/{1..50}
            mount --bind -o ro data b
            for dir in kubelet/pods/1/volume-subpaths/*; do mount --bind data/lower $dir; done
            mount -t overlay -o lowerdir=data/lower,upperdir=data/upper,workdir=data/work overlay overlay
            mount -t tmpfs -o ro '' $'caf\xe9'
            mksquashfs data/lower .snap -quiet -no-progress; mount -o loop,ro .snap snap",
        );
        let agent = Agent::running(&format!("{HOST}[mount.snap]\npath = '/mnt/snap'"));
        let expected = ["mount:/mnt/archive", "mount:/mnt/data"];
        for subject in expected.into_iter().chain(["mount:snap"]) {
            agent.await_reason(subject, "Ok");
            assert_eq!(agent.check(subject).reason, "Ok");
        }
        assert_eq!([subjects(&agent, "status"), subjects(&agent, "check")], [expected, expected]);

        let passing = Disk::new("ext4");
        for (path, options) in [(POD, "ro"), (POD, "rw"), ("/mnt/rescue", "ro")] {
            passing.mount(path, options);
            agent.await_reason(&format!("mount:{path}"), "Ok");
            passing.unmount();
            wait::until("the volume is forgotten", || subjects(&agent, "status") == expected);
        }
        assert!(!agent.log().contains("ReadOnly"));

        retry("mount -o remount,ro /mnt/data");
        agent.await_reason("mount:/mnt/data", "ReadOnly");
        assert_eq!(agent.check("mount:/mnt/data").reason, "ReadOnly");
        shell("mount -o remount,rw /mnt/data");
        agent.await_reason("mount:/mnt/data", "Ok");
    });
}

#[test]
fn a_pods_volume_is_watched_but_not_written_to() {
    in_sandbox(|| {
        let (disk, subject) = (Disk::new("ext4"), format!("mount:{POD}"));
        disk.mount(POD, "errors=remount-ro,noinit_itable");
        let written = || (shell(&format!("sync -f {POD}")), disk.sectors_written());
        let before = written();
        let agent = Agent::running(HOST);
        agent.await_reason(&subject, "Ok");
        assert_eq!(written(), before);
        disk.trigger_ext4_error();
        agent.await_reason(&subject, "ReadOnly");
    });
}

#[test]
fn a_host_disk_is_written_to_again_and_its_space_is_followed() {
    in_sandbox(|| {
        let disk = Disk::new("ext4");
        disk.mount("/mnt/data", "noinit_itable");
        let agent = Agent::running(HOST);
        agent.await_reason("mount:/mnt/data", "Ok");
        shell("fallocate -l $(df -B1 --output=avail /mnt/data | tail -1) /mnt/data/all");
        agent.await_reason("mount:/mnt/data", "Full");
        shell("rm /mnt/data/all; sync -f /mnt/data");
        let written = disk.sectors_written();
        assert!(agent.await_reason("mount:/mnt/data", "Ok").message.contains("takes writes"));
        wait::until("the probe writes again", || disk.sectors_written() > written);
    });
}

#[test]
fn a_section_takes_its_disk_over_from_the_host() {
    in_sandbox(|| {
        let _disk = Disk::mounted("ext4", "/mnt/etcd");
        let agent = Agent::running(HOST);
        agent.await_reason("mount:/mnt/etcd", "Ok");
        agent.reload(&format!("{HOST}[mount.data]\npath = '/mnt/e*'"));
        agent.await_reason("mount:data", "Ok");
        wait::until("the host lets go", || {
            subjects(&agent, "status").is_empty() && agent.condition("mount:/").is_none()
        });
        agent.reload(HOST);
        agent.await_reason("mount:/mnt/etcd", "Ok");
    });
}

fn disk_with_five_thousand_mounts() -> Disk {
    let disk = Disk::mounted("ext4", "/mnt/data");
    for index in 0..5000 {
        let point = format!("/mnt/binds/{index}");
        std::fs::create_dir_all(&point).unwrap();
        mount(Some("/mnt/data"), &*point, None::<&str>, MsFlags::MS_BIND, None::<&str>).unwrap();
    }
    disk
}

#[test]
fn a_disk_that_failed_many_times_does_not_hold_back_the_mount_table() {
    in_sandbox(|| {
        let _disks = [disk_with_five_thousand_mounts(), Disk::mounted("ext4", "/mnt/etcd")];
        let agent = Agent::running("[mount.data]\npath = '/mnt/etcd'\nprobe_every = '1h'");
        agent.await_reason("mount:data", "Ok");
        // The last two leave no sign, so only the table shows them.
        for option in ["ro", "rw"].repeat(40).into_iter().chain(["bind,ro", "bind,rw"]) {
            retry(&format!("mount -o remount,{option} /mnt/etcd"));
            agent.await_reason("mount:data", if option.ends_with("ro") { "ReadOnly" } else { "Ok" });
        }
    });
}

#[test]
fn a_fault_is_found_among_five_thousand_mounts() {
    in_sandbox(|| {
        let _disk = disk_with_five_thousand_mounts();
        let agent = Agent::running(HOST);
        agent.await_reason("mount:/mnt/data", "Ok");
        retry("mount -o remount,ro /mnt/data");
        agent.await_reason("mount:/mnt/data", "ReadOnly");
        assert_eq!(subjects(&agent, "status"), ["mount:/mnt/data"]);
    });
}

#[test]
fn a_disk_that_a_generated_unit_makes_read_only_is_healthy() {
    in_sandbox(|| {
        let disk = Disk::new("ext4");
        disk.mount("/mnt/boot", "ro");
        shell(
            r"mount -t tmpfs tmpfs /run; mkdir -p /run/systemd/generator
            printf '[Mount]\nWhat=/dev/disk/by-label/boot\nOptions=ro,nodev,nosuid\n' >/run/systemd/generator/mnt-boot.mount",
        );
        assert_eq!(Agent::new(HOST).check("mount:/mnt/boot").reason, "Ok");
    });
}

#[test]
fn the_disk_of_the_images_warns_before_the_kubelet_evicts() {
    in_sandbox(|| {
        shell("mount -t tmpfs tmpfs /var/lib; mkdir /var/lib/kubelet; ln -s /mnt/images /var/lib/containerd");
        let _disks = ["/mnt/images", "/mnt/other"].map(|path| {
            let disk = Disk::mounted("xfs", path);
            shell(&format!("fallocate -l $(($(df -B1 --output=avail {path} | tail -1) - $(df -B1 --output=size {path} | tail -1) / 6)) {path}/most"));
            disk
        });
        let agent = Agent::new(HOST);
        assert_eq!(agent.check("mount:/mnt/images").reason, "Ok");
        shell("echo 'kind: KubeletConfiguration' >/var/lib/kubelet/config.yaml");
        let low = agent.check("mount:/mnt/images");
        assert!(low.reason == "LowSpace" && low.message.ends_with("imagefs.available<15%"), "{low:?}");
        assert_eq!(agent.check("mount:/mnt/other").reason, "Ok");
    });
}
