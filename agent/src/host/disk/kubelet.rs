//! The levels of free space at which the kubelet evicts pods, and the disks that they apply to. Everything here blocks.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use super::block::children;
use super::mountinfo::Table;
use super::paths;
use crate::duration::MINUTE;
use crate::host::lock;
use crate::host::process::flag_value;
use crate::{input, yaml};

/// The kubelet's own, which hold only where its config sets none.
const DEFAULT_HARD: &str =
    "nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%,imagefs.inodesFree<5%";

/// For a kubelet that is stopped, or is a part of k3s.
const USUAL_CONFIG: &str = "var/lib/kubelet/config.yaml";
const USUAL_CONFIG_DIRS: [&str; 2] =
    ["var/lib/rancher/k3s/agent/etc/kubelet.conf.d", "var/lib/rancher/rke2/agent/etc/kubelet.conf.d"];

/// The first that exists holds the images, unless containerd's config names another.
const IMAGE_DIRS: [&str; 5] = [
    "/var/lib/rancher/rke2/agent/containerd",
    "/var/lib/rancher/k3s/agent/containerd",
    "/var/lib/containerd",
    "/var/lib/containers/storage",
    "/var/lib/docker",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Threshold {
    /// As the kubelet's flags spell it: `imagefs.available<15%`.
    pub text: String,
    pub is_for_inodes: bool,
    level: Level,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Level {
    Share(f64),
    Amount(f64),
}

impl Threshold {
    /// Gives nothing for one that is turned off, as `0%` and `100%` are.
    pub fn parse(signal: &str, value: &str) -> Option<Self> {
        let level = match value.strip_suffix('%') {
            Some(percent) => {
                Level::Share(percent.parse().ok().filter(|it: &f64| *it > 0.0 && *it < 100.0)? / 100.0)
            }
            None => Level::Amount(quantity(value).filter(|amount| *amount > 0.0)?),
        };
        Some(Self { text: format!("{signal}<{value}"), is_for_inodes: signal.ends_with("inodesFree"), level })
    }

    /// As a share of a filesystem of `total` bytes or inodes. The kubelet counts root's reserve as used.
    pub fn share_of(&self, total: u64) -> f64 {
        match self.level {
            Level::Share(share) => share,
            Level::Amount(amount) => amount / total as f64,
        }
    }
}

/// Reads `500Mi` or `2G`.
fn quantity(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = &text[number.len()..];
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000_f64), |prefix| (prefix, 1024.0));
    let power = ["", "K", "M", "G", "T"].iter().position(|known| known.eq_ignore_ascii_case(prefix))?;
    Some(number.parse::<f64>().ok()? * base.powi(power as i32))
}

/// By directory.
type Thresholds = Vec<(PathBuf, Threshold)>;

/// By the number of the device. A host with no kubelet has none.
pub fn thresholds(table: &Table) -> BTreeMap<u64, Vec<Threshold>> {
    // Every watcher of a mount asks.
    static RECENT: Mutex<Option<(Instant, Thresholds)>> = Mutex::new(None);
    let recent = lock(&RECENT).clone().filter(|(read_at, _)| read_at.elapsed() < MINUTE / 2);
    let recent = recent.unwrap_or_else(|| (Instant::now(), read(Path::new("/")).unwrap_or_default()));
    *lock(&RECENT) = Some(recent.clone());
    let mut by_device = BTreeMap::<u64, Vec<Threshold>>::new();
    for (dir, threshold) in recent.1 {
        if let Some(holder) = paths::expand(&dir, table).first().and_then(|dir| table.holder(dir)) {
            by_device.entry(holder.device).or_default().push(threshold);
        }
    }
    by_device
}

/// `root` is `/`, except in tests.
fn read(root: &Path) -> Option<Thresholds> {
    let words = command_line(root);
    let flag = |name| flag_value(words.as_deref()?, name);
    let inside = |path: &str| root.join(path.trim_start_matches('/'));
    let (file, dirs) = match words {
        Some(_) => (flag("config"), Vec::from_iter(flag("config-dir"))),
        None => (Some(USUAL_CONFIG), USUAL_CONFIG_DIRS.to_vec()),
    };
    let drop_ins = dirs.into_iter().flat_map(|dir| children(&inside(dir)));
    let mut drop_ins =
        Vec::from_iter(drop_ins.filter(|file| file.extension().is_some_and(|end| end == "conf")));
    drop_ins.sort();
    let files = file.map(inside).into_iter().chain(drop_ins);
    let configs = Vec::from_iter(files.filter_map(|file| yaml::parse(&input::read_text(&file).ok()?).ok()));
    if words.is_none() && configs.is_empty() {
        return None;
    }
    let values = |key: &'static str| {
        configs
            .iter()
            .flat_map(yaml::Node::entries)
            .filter(move |(own, _)| *own == key)
            .map(|(_, value)| value)
    };
    // A flag replaces all that the files set, and a later file replaces single signals.
    let levels = |key, flag_name| match flag(flag_name) {
        Some(list) => split_flag(list),
        None => values(key)
            .flat_map(yaml::Node::entries)
            .filter_map(|(signal, value)| Some((signal, value.text()?)))
            .collect(),
    };
    let mut hard = levels("evictionHard", "eviction-hard");
    let is_set = flag("eviction-hard").is_some()
        || values("evictionHard").any(|value| matches!(value, yaml::Node::Map(_)));
    if !is_set || values("mergeDefaultEvictionSettings").last().and_then(yaml::Node::text) == Some("true") {
        hard = split_flag(DEFAULT_HARD).into_iter().chain(hard).collect();
    }
    let kubelet_dir = flag("root-dir").unwrap_or("/var/lib/kubelet");
    let image_dir = image_dir(root).unwrap_or_else(|| kubelet_dir.into());
    let threshold = |(signal, value): (&str, &str)| {
        let dir = match signal.split_once('.')?.0 {
            "nodefs" => kubelet_dir,
            "imagefs" => &image_dir,
            _ => return None,
        };
        Some((dir.into(), Threshold::parse(signal, value)?))
    };
    Some(hard.into_iter().chain(levels("evictionSoft", "eviction-soft")).filter_map(threshold).collect())
}

fn split_flag(list: &str) -> BTreeMap<&str, &str> {
    list.split(',').filter_map(|entry| entry.trim().split_once('<')).collect()
}

/// It reads no other program's command line, since that can hang.
fn command_line(root: &Path) -> Option<Vec<String>> {
    let is_process = |dir: &PathBuf| {
        dir.file_name().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
    };
    let is_kubelet = |dir: &PathBuf| fs::read(dir.join("comm")).is_ok_and(|name| name == b"kubelet\n");
    let process = children(&root.join("proc")).filter(is_process).find(is_kubelet)?;
    let line = fs::read(process.join("cmdline")).ok().filter(|line| !line.is_empty())?;
    Some(String::from_utf8_lossy(&line).split('\0').map(String::from).collect())
}

fn image_dir(root: &Path) -> Option<String> {
    let config = input::read_text(&root.join("etc/containerd/config.toml")).unwrap_or_default();
    let named = toml::de::DeTable::parse(&config)
        .ok()
        .and_then(|config| Some(config.get_ref().get("root")?.get_ref().as_str()?.to_owned()));
    let mut candidates = named.into_iter().filter(|dir| !dir.is_empty()).chain(IMAGE_DIRS.map(String::from));
    candidates.find(|dir| root.join(dir.trim_start_matches('/')).exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The thresholds on bytes, as `DIR TEXT`.
    fn found(files: &[(&str, &str)]) -> String {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in files {
            let file = root.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        let all = read(root.path()).unwrap_or_default().into_iter().filter(|(_, it)| !it.is_for_inodes);
        Vec::from_iter(all.map(|(dir, it)| format!("{} {}", dir.display(), it.text))).join(", ")
    }

    #[test]
    fn the_thresholds_are_those_that_the_kubelet_would_use() {
        let defaults = "/var/lib/containerd imagefs.available<15%, /var/lib/kubelet nodefs.available<10%";
        let (images, running) = (("var/lib/containerd/x", ""), ("proc/7/comm", "kubelet\n"));
        let rows: [(&[(&str, &str)], &str); 8] = [
            (&[images], ""),
            (&[images, (USUAL_CONFIG, "kind: KubeletConfiguration")], defaults),
            (&[images, (USUAL_CONFIG, "evictionHard: {memory.available: 1Gi}")], ""),
            (&[images, (USUAL_CONFIG, "evictionHard: {imagefs.available: 0%, nodefs.available: 100%}")], ""),
            (
                &[
                    images,
                    (
                        USUAL_CONFIG,
                        "evictionHard: {memory.available: 1Gi}\nmergeDefaultEvictionSettings: true",
                    ),
                ],
                defaults,
            ),
            (
                &[
                    running,
                    ("proc/7/cmdline", "kubelet\0--config=/k.yaml\0--config-dir\0/d\0--root-dir=/k\0"),
                    (
                        "k.yaml",
                        "evictionHard: {nodefs.available: 20%}\nevictionSoft: {nodefs.available: 9Gi}",
                    ),
                    ("d/a.conf", "evictionHard: {nodefs.available: 25%}"),
                    ("d/b.conf.bak", "evictionHard: {nodefs.available: 1%}"),
                ],
                "/k nodefs.available<25%, /k nodefs.available<9Gi",
            ),
            (
                &[
                    images,
                    running,
                    (
                        "proc/7/cmdline",
                        "kubelet\0--eviction-hard=memory.available<100Mi,imagefs.available<30%\0",
                    ),
                    ("etc/containerd/config.toml", "version = 2\nroot = '/images'\n[plugins]\nroot = '/x'"),
                    ("images/x", ""),
                ],
                "/images imagefs.available<30%",
            ),
            (
                &[
                    (
                        "var/lib/rancher/k3s/agent/etc/kubelet.conf.d/00.conf",
                        "evictionHard: {imagefs.available: 5%}",
                    ),
                    ("var/lib/rancher/k3s/agent/containerd/x", ""),
                ],
                "/var/lib/rancher/k3s/agent/containerd imagefs.available<5%",
            ),
        ];
        for (files, expected) in rows {
            assert_eq!(found(files), expected, "{files:?}");
        }
    }

    #[test]
    fn a_level_is_a_percentage_or_a_quantity() {
        for (value, share) in [
            ("12.5%", Some(0.125)),
            ("1Ki", Some(0.256)),
            ("1k", Some(0.25)),
            ("40", Some(0.01)),
            ("x", None),
        ] {
            assert_eq!(
                Threshold::parse("nodefs.available", value).map(|it| it.share_of(4000)),
                share,
                "{value}"
            );
        }
    }
}
