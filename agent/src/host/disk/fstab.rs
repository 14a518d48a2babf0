//! What the next boot will mount, by /etc/fstab and by systemd's mount units. Everything here blocks.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::block::children;
use super::mountinfo::{has_option, unescape};
use crate::input;

/// In the order in which systemd looks, without those whose units do not outlast a reboot. Generators run at each boot.
const UNIT_DIRS: [&str; 7] = [
    "run/systemd/generator.early",
    "etc/systemd/system",
    "run/systemd/generator",
    "usr/local/lib/systemd/system",
    "usr/lib/systemd/system",
    "lib/systemd/system",
    "run/systemd/generator.late",
];

/// One line of fstab, or one mount unit.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub file: PathBuf,
    pub source: String,
    pub options: String,
    /// False for `noauto`, and for a unit that nothing starts.
    pub is_enabled: bool,
}

impl Declaration {
    /// `root` is `/`, except in tests.
    pub fn of(point: &Path, root: &Path) -> Option<Self> {
        from_fstab(point, root).or_else(|| from_unit(point, root))
    }

    pub fn is_bind(&self) -> bool {
        self.has("bind") || self.has("rbind")
    }

    fn is_read_only(&self) -> bool {
        self.options.rsplit(',').find(|option| matches!(*option, "ro" | "rw")) == Some("ro")
    }

    fn has(&self, option: &str) -> bool {
        has_option(self.options.as_bytes(), option)
    }
}

pub fn is_meant_read_only(point: &Path) -> bool {
    Declaration::of(point, Path::new("/")).is_some_and(|declaration| declaration.is_read_only())
}

/// A byte that is not UTF-8, as in an old comment, must not hide the other lines.
fn read(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&input::read(file, input::FILE_LIMIT).ok()?).into_owned())
}

fn from_fstab(point: &Path, root: &Path) -> Option<Declaration> {
    let file = root.join("etc/fstab");
    // A mount point may be named through a symlink. Only one with the right name is followed, since a path may hang.
    let is_the_point = |named: &Path| {
        let resolve = |name| Some(named.parent()?.canonicalize().ok()?.join(name));
        named == point
            || named.file_name().filter(|name| point.ends_with(name)).and_then(resolve).as_deref()
                == Some(point)
    };
    read(&file)?.lines().rev().find_map(|line| {
        let fields = Vec::from_iter(line.split_whitespace());
        let [source, named, ..] = fields[..] else { return None };
        if source.starts_with('#') || !is_the_point(&unescape(named.as_bytes())) {
            return None;
        }
        let options = fields.get(3).copied().unwrap_or_default();
        let has = |option| has_option(options.as_bytes(), option);
        let is_pulled_in = ["automount", "wanted-by", "required-by"]
            .iter()
            .any(|way| options.contains(&format!("x-systemd.{way}")));
        Some(Declaration {
            file: file.clone(),
            source: unescape(source.as_bytes()).to_string_lossy().into_owned(),
            options: options.into(),
            is_enabled: !has("noauto") || is_pulled_in,
        })
    })
}

fn from_unit(point: &Path, root: &Path) -> Option<Declaration> {
    let name = unit_name(point);
    let (file, text) = UNIT_DIRS.iter().find_map(|dir| {
        let file = root.join(dir).join(format!("{name}.mount"));
        // A unit that was made from a line of fstab outlives that line until the next boot.
        let text = read(&file).filter(|text| setting(text, "SourcePath") != Some("/etc/fstab"))?;
        Some((file, text))
    })?;
    let is_meant_to_be_enabled = setting(&text, "WantedBy").or(setting(&text, "RequiredBy")).is_some();
    Some(Declaration {
        file,
        source: setting(&text, "What")?.into(),
        options: setting(&text, "Options").unwrap_or_default().into(),
        is_enabled: !is_meant_to_be_enabled || is_wanted(&name, point, root),
    })
}

/// Whether the unit or its automount is enabled, or another unit of the operator's asks for it.
fn is_wanted(name: &str, point: &Path, root: &Path) -> bool {
    let unit = format!("{name}.mount");
    let is_linked =
        |dir: &Path| dir.join(&unit).is_symlink() || dir.join(format!("{name}.automount")).is_symlink();
    let asks =
        |line: &str| match line.split_once('=').map(|(key, words)| (key.trim(), words.split_whitespace())) {
            Some(("Wants" | "Requires" | "BindsTo", mut units)) => units.any(|other| other == unit),
            Some(("RequiresMountsFor" | "WantsMountsFor", mut paths)) => {
                paths.any(|path| Path::new(path).starts_with(point))
            }
            _ => false,
        };
    let has_asking_line = |file: &Path| read(file).is_some_and(|text| text.lines().any(asks));
    UNIT_DIRS.iter().flat_map(|dir| children(&root.join(dir))).any(|entry| {
        let is_own = entry.starts_with(root.join("etc"));
        is_linked(&entry)
            || (is_own && (has_asking_line(&entry) || children(&entry).any(|file| has_asking_line(&file))))
    })
}

fn setting<'a>(unit: &'a str, key: &str) -> Option<&'a str> {
    unit.lines()
        .rev()
        .find_map(|line| line.split_once('=').filter(|(own, _)| own.trim() == key))
        .map(|(_, value)| value.trim())
}

/// As `systemd-escape --path` spells it.
fn unit_name(point: &Path) -> String {
    let bytes = point.strip_prefix("/").unwrap_or(point).as_os_str().as_bytes();
    let escape = |(index, &byte): (usize, &u8)| match byte {
        b'/' => "-".into(),
        b'.' if index > 0 => ".".into(),
        _ if byte.is_ascii_alphanumeric() || b":_".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    if bytes.is_empty() { "-".into() } else { bytes.iter().enumerate().map(escape).collect() }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A text that starts with `->` makes a symlink.
    fn declared(point: &str, files: &[(&str, &str)]) -> Option<Declaration> {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in files {
            let file = root.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            match text.strip_prefix("->") {
                Some(target) => std::os::unix::fs::symlink(target, file).unwrap(),
                None => fs::write(file, text).unwrap(),
            }
        }
        Declaration::of(point.as_ref(), root.path())
    }

    #[test]
    fn only_a_whole_and_final_ro_counts() {
        let fstab = "#/dev/a /old ext4 ro\n/dev/b / ext4 errors=remount-ro 0 1\r\n\
            /dev/c\t/a\\040b/  xfs  defaults,ro\r\n/dev/d /d ext4 ro,rw 0 0\nshort\n";
        for (point, expected) in
            [("/old", None), ("/", Some(false)), ("/a b", Some(true)), ("/d", Some(false))]
        {
            assert_eq!(
                declared(point, &[("etc/fstab", fstab)]).map(|it| it.is_read_only()),
                expected,
                "{point}"
            );
        }
    }

    #[test]
    fn fedora_coreos_makes_boot_read_only_with_a_generated_unit() {
        let unit = "[Mount]\nWhat=/dev/disk/by-label/boot\nWhere=/boot\nOptions=ro,nodev,nosuid\n";
        assert!(declared("/boot", &[("run/systemd/generator/boot.mount", unit)]).unwrap().is_read_only());
    }

    #[test]
    fn a_mount_counts_as_enabled_only_if_something_will_start_it_at_the_next_boot() {
        let unit =
            ("etc/systemd/system/mnt-etcd\\x2d1.mount", "What=LABEL=e\n[Install]\nWantedBy=local-fs.target");
        let link = ("etc/systemd/system/local-fs.target.wants/mnt-etcd\\x2d1.mount", "->../unit");
        let drop_in = ("etc/systemd/system/etcd.service.d/a.conf", "RequiresMountsFor=/mnt/etcd-1/data");
        let stale = ("run/systemd/generator/mnt-etcd\\x2d1.mount", "SourcePath=/etc/fstab\nWhat=LABEL=e");
        let rows: [(&[(&str, &str)], _); 8] = [
            (&[("etc/fstab", "LABEL=e /mnt/etcd-1 ext4")], Some(true)),
            (&[("etc/fstab", "LABEL=e /mnt/etcd-1 ext4 noauto")], Some(false)),
            (&[("etc/fstab", "LABEL=e /mnt/etcd-1 ext4 noauto,x-systemd.automount")], Some(true)),
            (&[unit], Some(false)),
            (&[unit, link], Some(true)),
            (&[unit, drop_in], Some(true)),
            (&[stale], None),
            (&[("run/systemd/transient/mnt-etcd\\x2d1.mount", "What=LABEL=e")], None),
        ];
        for (files, expected) in rows {
            assert_eq!(declared("/mnt/etcd-1", files).map(|it| it.is_enabled), expected, "{files:?}");
        }
    }
}
