//! The mount table, in the format of proc_pid_mountinfo(5).

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io::{self, BufRead};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::stat::{major, makedev};

/// Kinds of filesystem that nobody expects to write to.
const IMAGES: [&str; 6] = ["squashfs", "iso9660", "udf", "erofs", "cramfs", "romfs"];

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub id: u32,
    parent: u32,
    /// The same for every mount of one filesystem.
    pub device: u64,
    pub point: Box<Path>,
    pub kind: Arc<str>,
    pub source: Arc<str>,
    /// False for a bind mount of a part of the filesystem.
    pub whole: bool,
    /// This mount refuses writes. Others of the same filesystem may not.
    pub mount_read_only: bool,
    pub filesystem_read_only: bool,
    pub shut_down: bool,
}

impl Entry {
    /// `names` lets thousands of entries share their few kinds and sources.
    fn parse(line: &[u8], names: &mut HashSet<Arc<str>>) -> Option<Self> {
        let mut fields = line.split(|&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (id, parent) = (text()?.parse().ok()?, text()?.parse().ok()?);
        let device = parse_device(text()?)?;
        let (root, point, mount_options) = (fields.next()?, fields.next()?, fields.next()?);
        fields.find(|field| field == b"-")?;
        let (kind, source) = (share(fields.next()?, names), share(fields.next()?, names));
        // Some filesystems leave the spaces in their options unescaped. The options that matter hold none.
        let options = fields.next().unwrap_or_default();
        Some(Self {
            id,
            parent,
            device,
            point: unescape(point).into(),
            kind,
            source,
            whole: root == b"/",
            mount_read_only: has_option(mount_options, "ro"),
            filesystem_read_only: has_option(options, "ro") || has_option(options, "emergency_ro"),
            shut_down: has_option(options, "shutdown"),
        })
    }

    /// Whether it lies on a block device. btrfs shows a made-up device number.
    pub fn is_disk(&self) -> bool {
        major(self.device) != 0 || &*self.kind == "btrfs"
    }

    pub fn is_image(&self) -> bool {
        IMAGES.contains(&&*self.kind)
    }

    /// `ext4 on /dev/sdc`
    pub fn describe(&self) -> String {
        if self.source.is_empty() || self.source == self.kind {
            self.kind.to_string()
        } else {
            format!("{} on {}", self.kind, self.source)
        }
    }

    fn place(&self) -> (&[u8], u32) {
        (self.point.as_os_str().as_bytes(), self.parent)
    }
}

#[derive(Debug, PartialEq)]
pub struct Table {
    /// Sorted by mount point and parent, so that a lookup is a binary search.
    entries: Vec<Entry>,
    /// Where the kernel listed each of them.
    lines: Vec<u32>,
}

impl Table {
    /// Passes over a line that it cannot read.
    pub fn parse(text: impl BufRead) -> io::Result<Self> {
        let (mut entries, mut names) = (Vec::new(), HashSet::new());
        for line in text.split(b'\n') {
            entries.extend(Entry::parse(&line?, &mut names));
        }
        let mut lines: Vec<u32> = (0..).take(entries.len()).collect();
        lines.sort_by_key(|&line| entries[line as usize].place());
        entries.sort_by(|a, b| a.place().cmp(&b.place()));
        entries.shrink_to_fit();
        Ok(Self { entries, lines })
    }

    /// The mounts of disks, in the order in which they were made.
    pub fn disks(&self) -> impl Iterator<Item = &Entry> {
        let disks = self.lines.iter().zip(&self.entries).filter(|(_, entry)| entry.is_disk());
        disks.collect::<BTreeMap<_, _>>().into_values()
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Every mount whose mount point is `path`, hidden or not.
    pub fn at(&self, path: &Path) -> &[Entry] {
        let path = path.as_os_str().as_bytes();
        let from = &self.entries[self.entries.partition_point(|entry| entry.place().0 < path)..];
        &from[..from.partition_point(|entry| entry.place().0 == path)]
    }

    /// The mount in which the kernel would find `path`, which has no symlinks in it.
    pub fn holder(&self, path: &Path) -> Option<&Entry> {
        let mut holder: Option<&Entry> = None;
        for prefix in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
            let here = self.at(prefix);
            // Where no mount was found so far, any in the stack leads to its top.
            holder = holder.or(here.first());
            for _ in here {
                let on_top = here.iter().skip(here.partition_point(|entry| Some(entry.parent) < id(holder)));
                let mut on_top = on_top.take_while(|entry| Some(entry.parent) == id(holder));
                let Some(next) = on_top.find(|entry| entry.id != entry.parent) else { break };
                holder = Some(next);
            }
        }
        holder
    }

    pub fn is_visible(&self, entry: &Entry) -> bool {
        id(self.holder(&entry.point)) == Some(entry.id)
    }

    pub fn is_root_filesystem(&self, entry: &Entry) -> bool {
        self.holder(Path::new("/")).is_some_and(|root| root.device == entry.device)
    }
}

fn id(entry: Option<&Entry>) -> Option<u32> {
    entry.map(|entry| entry.id)
}

/// Reads `MAJOR:MINOR`.
pub fn parse_device(text: &str) -> Option<u64> {
    let (major, minor) = text.trim().split_once(':')?;
    Some(makedev(major.parse().ok()?, minor.parse().ok()?))
}

pub(super) fn has_option(options: &[u8], wanted: &str) -> bool {
    options.split(|&byte| byte == b',').any(|option| option == wanted.as_bytes())
}

/// Undoes the octal escapes, such as `\040`, of mountinfo and fstab.
pub fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::with_capacity(field.len());
    loop {
        field = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                bytes.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return OsString::from_vec(bytes).into(),
        };
    }
}

fn share(field: &[u8], names: &mut HashSet<Arc<str>>) -> Arc<str> {
    let name = unescape(field);
    let name = name.to_string_lossy();
    names.get(&*name).cloned().unwrap_or_else(|| {
        let name = Arc::<str>::from(name);
        names.insert(name.clone());
        name
    })
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;

    use super::*;

    const ODD: &[u8] = b"1 1 0:1 / / rw - rootfs rootfs rw
2 1 8:1 / / rw shared:1 master:2 - ext4 /dev/sda1 rw,errors=remount-ro
3 2 0:30 / /no\\040source rw - tmpfs  ro
not a mount
4 2 0:31 / /caf\xe9 ro,nosuid - cifs //h/a\\040b rw,unc=\\\\h\\a b,x
5 2 8:16 / /a/b rw - ext4 /dev/sdb rw,emergency_ro
6 2 0:32 / /a rw - tmpfs tmpfs rw
9 2 8:32 / /c rw - ext4 /dev/sdc rw,shutdown
7 9 8:1 /srv /c rw - ext4 /dev/sda1 rw
";

    #[test]
    fn odd_lines_are_read_and_hide_no_others() {
        let table = Table::parse(ODD).unwrap();
        let at = |path: &[u8]| table.at(OsStr::from_bytes(path).as_ref()).last().unwrap();
        assert_eq!(table.entries().len(), 8);
        assert!(at(b"/no source").filesystem_read_only);
        assert_eq!(at(b"/caf\xe9").describe(), "cifs on //h/a b");
        assert!(at(b"/caf\xe9").mount_read_only && !at(b"/caf\xe9").filesystem_read_only);
        assert!(at(b"/a/b").filesystem_read_only && table.at(Path::new("/c"))[0].shut_down);
        assert!(!table.holder(Path::new("/")).unwrap().filesystem_read_only);
    }

    #[test]
    fn a_path_is_held_by_the_mount_on_top() {
        let table = Table::parse(ODD).unwrap();
        for (path, holder) in [("/", 2), ("/cc", 2), ("/a/b/c", 6), ("/c", 7), ("/c/d", 7)] {
            assert_eq!(id(table.holder(Path::new(path))), Some(holder), "{path}");
        }
    }

    #[test]
    fn no_damage_to_the_table_makes_a_lookup_panic_or_loop() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut text = ODD.to_vec();
            for _ in 0..8 {
                text[random.usize(..ODD.len())] = random.choice(*b"12 \\-/:\n\xff").unwrap();
            }
            let table = Table::parse(&*text).unwrap();
            for entry in table.entries() {
                assert!(table.at(&entry.point).contains(entry) && table.holder(&entry.point).is_some());
            }
        }
    }
}
