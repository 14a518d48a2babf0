//! Finds the disk that a label, a UUID or a path names. Everything here blocks.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use nix::unistd::geteuid;
use schemars::JsonSchema;
use serde::Deserialize;

use super::block::{Block, children};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub enum Device {
    Label(String),
    /// In lower case.
    Uuid(String),
    Path(PathBuf),
}

impl TryFrom<String> for Device {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        // blkid prints the value in quotes.
        match text.split_once('=').map(|(tag, name)| (tag, name.trim_matches('"'))) {
            _ if text.starts_with('/') => Ok(Self::Path(text.as_str().into())),
            Some(("LABEL", label)) if !label.is_empty() => Ok(Self::Label(label.into())),
            Some(("UUID", uuid)) if !uuid.is_empty() => Ok(Self::Uuid(uuid.to_lowercase())),
            _ => anyhow::bail!("{text:?} is none of LABEL=NAME, UUID=ID and a path under /dev"),
        }
    }
}

impl Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Label(label) => write!(f, "LABEL={label}"),
            Self::Uuid(uuid) => write!(f, "UUID={uuid}"),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum DiskLocation {
    /// It is the disk that is mounted.
    Mounted,
    /// It is attached as this node, and is not the disk that is mounted.
    Attached(PathBuf),
    Absent,
    Unknown(String),
}

/// Where a filesystem keeps its names: offsets from the start of the device.
struct Layout {
    magic: (u64, &'static [u8]),
    uuid: u64,
    label: (u64, usize),
}

/// XFS, ext4 and btrfs.
const LAYOUTS: [Layout; 3] = [
    Layout { magic: (0, b"XFSB"), uuid: 32, label: (108, 12) },
    Layout { magic: (0x438, b"\x53\xef"), uuid: 0x468, label: (0x478, 16) },
    Layout { magic: (0x10040, b"_BHRfS_M"), uuid: 0x10020, label: (0x1012b, 256) },
];

pub fn find(device: &Device, mounted: Option<&Block>) -> DiskLocation {
    search(device, mounted).unwrap_or_else(|error| DiskLocation::Unknown(error.to_string()))
}

fn search(device: &Device, mounted: Option<&Block>) -> io::Result<DiskLocation> {
    let linked = follow(&link(device))?;
    if mounted.zip(linked.as_ref()).is_some_and(|(mounted, linked)| mounted.lies_on(linked)) {
        return Ok(DiskLocation::Mounted);
    }
    let attached =
        |block: Option<Block>| block.map_or(DiskLocation::Absent, |it| DiskLocation::Attached(it.node()));
    if matches!(device, Device::Path(_)) {
        return Ok(attached(linked));
    }
    // Two disks can share a label, and udev's link leads to only one of them.
    let mounted_is_it = mounted.map_or(Ok(false), |block| is_named(block, device));
    if matches!(mounted_is_it, Ok(true)) {
        return Ok(DiskLocation::Mounted);
    }
    if linked.is_some() || Path::new("/run/udev/control").exists() {
        return Ok(attached(linked));
    }
    mounted_is_it?;
    let mut unread = Ok(DiskLocation::Absent);
    for block in Block::all() {
        match is_named(&block, device) {
            Ok(true) => return Ok(attached(Some(block))),
            // A disk that even root may not read is not meant for this host's services.
            Err(error) if error.kind() == ErrorKind::PermissionDenied && !geteuid().is_root() => {
                unread = Err(error)
            }
            _ => {}
        }
    }
    unread
}

/// Where udev puts its link to the device.
fn link(device: &Device) -> PathBuf {
    let escape = |c: char| match c {
        _ if !c.is_ascii() || c.is_ascii_alphanumeric() || "#+-.:=@_".contains(c) => c.to_string(),
        _ => format!("\\x{:02x}", u32::from(c)),
    };
    let link = |dir: &str, name: &str| Path::new(dir).join(name.chars().map(escape).collect::<String>());
    match device {
        Device::Path(path) => path.clone(),
        Device::Label(label) => link("/dev/disk/by-label", label),
        // Those of FAT and NTFS are short, and in upper case.
        Device::Uuid(uuid) if uuid.len() <= 16 => link("/dev/disk/by-uuid", &uuid.to_uppercase()),
        Device::Uuid(uuid) => link("/dev/disk/by-uuid", uuid),
    }
}

fn follow(path: &Path) -> io::Result<Option<Block>> {
    match path.metadata() {
        Ok(node) if node.file_type().is_block_device() => {
            Ok(Some(Block::numbered(node.rdev())).filter(|block| !block.is_gone()))
        }
        Ok(_) => Err(io::Error::other(format!("{} is not a block device", path.display()))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(naming(path, &error)),
    }
}

/// The UUID of the filesystem on `block`. udev's links are asked first, since they cost no I/O to the disk.
pub fn uuid(block: &Block) -> Option<String> {
    let leads_to_it =
        |link: &PathBuf| follow(link).is_ok_and(|it| it.is_some_and(|it| it.name == block.name));
    match children(Path::new("/dev/disk/by-uuid")).find(leads_to_it) {
        Some(link) => Some(link.file_name()?.to_string_lossy().to_lowercase()),
        None => Some(names_of(block).ok()??.uuid),
    }
}

fn is_named(block: &Block, device: &Device) -> io::Result<bool> {
    Ok(names_of(block)?.is_some_and(|names| match device {
        Device::Label(wanted) => names.label == wanted.as_bytes(),
        Device::Uuid(wanted) => names.uuid.replace('-', "") == wanted.replace('-', ""),
        Device::Path(_) => false,
    }))
}

struct Names {
    label: Vec<u8>,
    uuid: String,
}

fn names_of(block: &Block) -> io::Result<Option<Names>> {
    if block.is_gone() {
        return Ok(None);
    }
    // Without O_NONBLOCK, opening a drive closes its tray.
    let disk = File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(block.node());
    disk.and_then(|disk| read_superblock(&disk)).map_err(|error| naming(&block.node(), &error))
}

fn read_superblock(disk: &File) -> io::Result<Option<Names>> {
    let read = |offset, length| {
        let mut bytes = vec![0; length];
        disk.read_at(&mut bytes, offset).map(|_| bytes)
    };
    for Layout { magic, uuid, label } in LAYOUTS {
        if read(magic.0, magic.1.len())? != magic.1 {
            continue;
        }
        let label = read(label.0, label.1)?.into_iter().take_while(|&byte| byte != 0).collect();
        let hex = String::from_iter(read(uuid, 16)?.iter().map(|byte| format!("{byte:02x}")));
        let uuid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-");
        return Ok(Some(Names { label, uuid }));
    }
    Ok(None)
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_spelt_as_udev_spells_it() {
        let label = Device::Label("../etcd é".into());
        assert_eq!(link(&label), Path::new("/dev/disk/by-label/..\\x2fetcd\\x20é"));
    }
}
