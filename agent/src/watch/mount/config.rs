//! `[mount.NAME]`

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use glob::Pattern;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_inline_default::serde_inline_default;

use super::MountWatcher;
use crate::config::{BadKey, FilePath, Period, bad_key, require};
use crate::duration::SECOND;
use crate::host::disk::identity::Device;
use crate::host::disk::paths::is_glob;
use crate::remote;
use crate::watch::{Config, Context, Driver, Kind, Section};

/// Each match has a probe of its own.
pub const MAX_MATCHES: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    /// It may be a glob.
    pub path: PathBuf,
    pub count: Option<usize>,
    pub device: Option<Device>,
    pub dedicated: bool,
    pub probing: Probing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Probing {
    /// Without it, a probe only asks for the free space.
    pub write: bool,
    pub every: Duration,
    pub timeout: Duration,
}

impl Probing {
    pub const DEFAULT: Self =
        Self { write: true, every: SECOND.saturating_mul(10), timeout: SECOND.saturating_mul(5) };
}

/// Watches a volume: that it is there, that it is the right one, and that it takes writes. Where NAME starts with
/// `etcd`, the agent also remembers which filesystem it is, and warns if a reboot would not mount it.
#[serde_inline_default]
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// The mount point. It may be a glob of `*`, `?` and `[…]`, and then each match is judged. Symlinks are
    /// followed. Inside a network or FUSE filesystem they are not, and a glob matches only mount points.
    path: FilePath,
    /// How many matches of a glob there must be, up to 64. A disk that is mounted twice counts once, and bare
    /// directories beyond the count are ignored. Without it, each match must be mounted.
    count: Option<u32>,
    /// The disk that must be mounted: `"LABEL=NAME"`, `"UUID=ID"`, or a path under `/dev`. A partition or a
    /// mapping (LVM, LUKS) on it counts too. Labels and UUIDs go by udev's links, or else by the superblocks
    /// of ext2/3/4, XFS and btrfs, which needs root.
    device: Option<Device>,
    /// With `false`, the path is a plain directory, and the filesystem that holds it is watched.
    #[serde_inline_default(true)]
    dedicated: bool,
    /// Writes a small file that has no name, to prove that the volume takes writes. A volume that cannot be
    /// probed is unknown. Where the unit makes the path read-only (`/boot`, `/usr`), or the filesystem has no
    /// `O_TMPFILE` (NFS, FAT), it is judged without a write, and the message says so.
    #[serde_inline_default(Probing::DEFAULT.write)]
    probe: bool,
    /// The time between probes.
    #[serde_inline_default(Period(Probing::DEFAULT.every))]
    probe_every: Period,
    /// A probe that takes longer than this makes the volume Hung.
    #[serde_inline_default(Period(Probing::DEFAULT.timeout))]
    probe_timeout: Period,
}

impl Kind for Mount {
    const NAME: &'static str = "mount";
    type Keys = Keys;

    fn from_keys(keys: Keys, _: &Config) -> Result<Self, BadKey> {
        let Keys { path: FilePath(path), device, dedicated, .. } = keys;
        for name in path.iter().map(|name| name.to_string_lossy()) {
            require(!name.contains("**"), "path", "a glob cannot hold `**`; give one `*` for each level")?;
            Pattern::new(&name)
                .map_err(|error| bad_key("path", format_args!("is no glob: {}", error.msg)))?;
        }
        let count = keys.count.map(|count| count as usize);
        if let Some(count) = count.filter(|&count| count != 1) {
            require(
                (1..=MAX_MATCHES).contains(&count),
                "count",
                format_args!("must be from 1 to {MAX_MATCHES}"),
            )?;
            require(is_glob(&path), "count", "needs a glob in `path`")?;
            let is_one_volume = dedicated && matches!(device, Some(Device::Uuid(_)));
            require(
                !is_one_volume,
                "device",
                "a UUID names one volume; give each volume a section of its own",
            )?;
        }
        let probing = Probing { write: keys.probe, every: keys.probe_every.0, timeout: keys.probe_timeout.0 };
        Ok(Self { path, count, device, dedicated, probing })
    }
}

impl Section for Mount {
    fn start(&self, _: Rc<Context>, mut driver: Driver) -> LocalBoxFuture<'static, ()> {
        let watcher = MountWatcher::of_section(self.clone(), &mut driver);
        driver.drive(watcher)
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        Ok(Vec::new())
    }
}

/// The disks that none of these sections covers.
#[derive(Debug, PartialEq)]
pub struct HostMounts(Vec<Mount>);

impl HostMounts {
    pub fn of(config: &Config) -> Self {
        Self(config.all::<Mount>().map(|(_, mount)| mount.clone()).collect())
    }
}

impl Section for HostMounts {
    fn start(&self, _: Rc<Context>, mut driver: Driver) -> LocalBoxFuture<'static, ()> {
        let watcher = MountWatcher::of_host(self.0.clone(), &mut driver);
        driver.drive(watcher)
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_section_that_cannot_be_meant_is_refused_by_its_key() {
        for (keys, complaint) in [
            ("count = 1", "`mount.m.path`: is missing"),
            ("path = '/a/[b'", "is no glob"),
            ("path = '/a/**'", "cannot hold `**`"),
            ("path = '/a'\ncount = 2", "needs a glob"),
            ("path = '/a*'\ncount = 0", "from 1 to 64"),
            ("path = '/a*'\ncount = 2\ndevice = 'UUID=1'", "names one volume"),
            ("path = '/a'\ndevice = 'sdb'", "is none of LABEL="),
            ("path = '/a'\ndevice = 'LABEL='", "is none of LABEL="),
            ("path = '/a'\nprobe_every = '0s'", "at least 10ms"),
        ] {
            let error = Config::parse(Path::new("/c"), &format!("[mount.m]\n{keys}")).unwrap_err();
            assert!(error.to_string().contains(complaint), "{keys}: {error}");
        }
    }
}
