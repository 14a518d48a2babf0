//! Disks for a test to break. Use them only inside a sandbox.

use std::fs::File;
use std::os::fd::AsRawFd;

use hostkeel_tests::process::shell;
use hostkeel_tests::{sandbox, wait};
use nix::mount::{MsFlags, mount};

/// Runs `test` in a sandbox whose /mnt is an empty tmpfs, and whose fstab is empty.
pub fn in_sandbox(test: impl FnOnce()) {
    sandbox::isolated(|| {
        shell(
            "mount -t tmpfs -o mode=755 tmpfs /mnt; touch /mnt/.fstab; mount --bind /mnt/.fstab /etc/fstab",
        );
        test();
    });
}

/// Tries a script until it works: a probe keeps a mount busy for a moment.
#[track_caller]
pub fn retry(script: &str) {
    wait::until(script, || shell(&format!("if {script}; then echo done; fi")).ends_with("done"));
}

/// Mounts a FUSE filesystem whose server never answers. Closing the file ends every wait for it.
pub fn mount_silent_filesystem(path: &str) -> File {
    let server = File::options().read(true).write(true).open("/dev/fuse").unwrap();
    let options = format!("fd={},rootmode=40000,user_id=0,group_id=0", server.as_raw_fd());
    std::fs::create_dir_all(path).unwrap();
    mount(Some("silent"), path, Some("fuse"), MsFlags::empty(), Some(&*options)).unwrap();
    server
}

pub struct Disk {
    pub node: String,
    pub image: String,
    /// No other disk on this machine has it.
    pub label: String,
    kind: &'static str,
    /// The kernel frees the loop device once this is closed and it is unmounted, however the test ends.
    _held: File,
}

impl Disk {
    pub fn new(kind: &'static str) -> Self {
        let label = format!("hk{:08x}", fastrand::u32(..));
        let image = format!("/mnt/.{label}");
        let node = shell(&format!("touch {image}; losetup --find --show {image} 2>/dev/null"));
        let held = File::open(&node).unwrap();
        shell(&format!("losetup --detach {node}"));
        let disk = Self { node, image, label, kind, _held: held };
        disk.format();
        disk
    }

    pub fn mounted(kind: &'static str, path: &str) -> Self {
        let disk = Self::new(kind);
        disk.mount(path, "defaults");
        disk
    }

    pub fn format(&self) {
        let Self { node, label, kind, .. } = self;
        let (size, options) = if *kind == "ext4" { ("32M", "-F -N 256") } else { ("300M", "-f") };
        self.resize(size);
        shell(&format!("mkfs.{kind} -q {options} -L {label} {node}"));
    }

    pub fn resize(&self, size: &str) {
        let Self { node, image, .. } = self;
        // A write between the first two steps makes the image grow again.
        retry(&format!(
            "truncate -s {size} {image} && losetup --set-capacity {node} \
             && [ $(blockdev --getsize64 {node}) = $(numfmt --from=iec {size}) ]"
        ));
    }

    pub fn mount(&self, path: &str, options: &str) {
        shell(&format!("mkdir -p '{path}'; mount -t {} -o {options} {} '{path}'", self.kind, self.node));
    }

    pub fn unmount(&self) {
        retry(&format!("umount {}", self.node));
    }

    pub fn trigger_ext4_error(&self) {
        shell(&format!("echo test > /sys/fs/ext4/$(basename {})/trigger_fs_error", self.node));
    }

    pub fn sectors_written(&self) -> u64 {
        shell(&format!("awk '{{print $7}}' /sys/block/$(basename {})/stat", self.node)).parse().unwrap()
    }

    pub fn fsck(&self) {
        // 1 means that it has fixed something.
        shell(&format!("e2fsck -fy {} || [ $? = 1 ]", self.node));
    }
}
