//! Resolves symlinks and globs without touching a mount point or a filesystem that has a server.
//!
//! It still reads local directories, so it blocks.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};
use nix::sys::statfs::{FsType, TMPFS_MAGIC, statfs};

use super::mountinfo::Table;
use crate::host::MAX_LINKS;

const RAMFS_MAGIC: FsType = FsType(0x8584_58f6);

const AS_A_SHELL: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

pub fn is_glob(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

/// The directories that `pattern` names, with no symlinks in them. A plain path names one, there or not.
pub fn expand(pattern: &Path, table: &Table) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::from([PathBuf::from("/")]);
    for name in std::path::absolute(pattern).unwrap_or_default().iter() {
        let glob = Pattern::new(&name.to_string_lossy()).ok().filter(|_| is_glob(name.as_ref()));
        let step = |dir: &PathBuf| match &glob {
            Some(glob) => matches(dir, glob, table),
            None => vec![resolve(dir.clone(), name.as_ref(), table, &mut { MAX_LINKS })],
        };
        found = found.iter().flat_map(step).collect();
    }
    found.retain(|path| !is_glob(pattern) || exists(path, table));
    found
}

/// A path that cannot be looked at, or that could hang, counts as existing.
pub fn exists(path: &Path, table: &Table) -> bool {
    !is_safe_to_touch(path, table)
        || path.symlink_metadata().err().is_none_or(|error| error.kind() != ErrorKind::NotFound)
}

/// Whether a file in `dir`, which need not be there yet, would stay off the disks. This asks `dir` itself.
pub fn is_in_memory(dir: &Path) -> bool {
    let medium = dir.ancestors().find_map(|dir| statfs(dir).ok());
    medium.is_some_and(|medium| [TMPFS_MAGIC, RAMFS_MAGIC].contains(&medium.filesystem_type()))
}

fn matches(dir: &Path, glob: &Pattern, table: &Table) -> Vec<PathBuf> {
    let listing = is_local(dir, table).then(|| dir.read_dir().ok()).flatten().into_iter().flatten().flatten();
    let listed =
        listing.filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink()));
    // The agent's sandbox may hide a mount point from the listing.
    let mounted = table.entries().iter().filter(|entry| entry.point.parent() == Some(dir));
    let names = listed
        .map(|child| child.file_name())
        .chain(mounted.filter_map(|entry| entry.point.file_name().map(OsStr::to_owned)));
    names
        .filter(|name| glob.matches_with(&name.to_string_lossy(), AS_A_SHELL))
        .map(|name| resolve(dir.into(), name.as_ref(), table, &mut { MAX_LINKS }))
        .collect()
}

fn resolve(mut here: PathBuf, rest: &Path, table: &Table, links_left: &mut u32) -> PathBuf {
    for component in rest.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(here.pop()),
            _ => {
                here.push(component);
                if *links_left > 0
                    && is_safe_to_touch(&here, table)
                    && let Ok(target) = here.read_link()
                {
                    *links_left -= 1;
                    here.pop();
                    here = resolve(here, &target, table, links_left);
                }
            }
        }
    }
    here
}

fn is_safe_to_touch(path: &Path, table: &Table) -> bool {
    table.at(path).is_empty() && is_local(path, table)
}

fn is_local(path: &Path, table: &Table) -> bool {
    table.holder(path).is_none_or(|holder| match &*holder.kind {
        "tmpfs" | "devtmpfs" | "ramfs" | "rootfs" | "overlay" | "zfs" => true,
        kind => holder.is_disk() && !kind.starts_with("fuse"),
    })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn globs_and_symlinks_are_resolved_but_not_inside_a_remote_filesystem() {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        for made in ["mnt/m-a/data", "mnt/m-b", "mnt/.m-c", "nfs"] {
            fs::create_dir_all(top.join(made)).unwrap();
        }
        fs::write(top.join("mnt/m-file"), "").unwrap();
        for (link, target) in [("link", "./nfs/../mnt"), ("loop", "loop"), ("nfs/link", "../mnt")] {
            symlink(target, top.join(link)).unwrap();
        }
        let table = format!("1 0 8:1 / / rw - ext4 a rw\n2 1 0:9 / {}/nfs rw - nfs h:/ rw", top.display());
        let table = Table::parse(table.as_bytes()).unwrap();
        let cases: [(&str, &[&str]); 6] = [
            ("link/*m-*", &["mnt/m-a", "mnt/m-b"]),
            ("mnt/*/data", &["mnt/m-a/data"]),
            ("mnt/x*", &[]),
            ("link/absent", &["mnt/absent"]),
            ("loop", &["loop"]),
            ("nfs/link", &["nfs/link"]),
        ];
        for (pattern, expected) in cases {
            let expected: BTreeSet<_> = expected.iter().map(|path| top.join(path)).collect();
            assert_eq!(expand(&top.join(pattern), &table), expected, "{pattern}");
        }
    }
}
