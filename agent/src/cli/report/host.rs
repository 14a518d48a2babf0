//! The parts of a report that describe the host.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, ensure};
use tokio::process::Command;

use crate::duration::human;
use crate::host::clock::Uptime;
use crate::host::disk::mountinfo::{Entry, Table};
use crate::host::static_pod::{self, MANIFESTS};
use crate::host::unblock;
use crate::watch::Config;
use crate::watch::mount::config::Mount;

/// Of each list.
const MAX_LINES: usize = 200;

/// In lower case. Each is in some line of the kernel about a disk or a filesystem.
const DISK_WORDS: [&str; 12] = [
    "blk_update_request",
    "blocked for more than",
    "btrfs",
    "ext4",
    "i/o error",
    "jbd2",
    "nvme",
    "read-only",
    "scsi",
    "sd ",
    "storvsc",
    "xfs",
];

pub async fn versions() -> anyhow::Result<String> {
    let lines = unblock(|| {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let release = read("/etc/os-release");
        let system = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("unknown");
        let mut lines = vec![
            format!("hostkeel: {}", env!("CARGO_PKG_VERSION")),
            format!("system: {}", system.trim_matches('"')),
            format!(
                "kernel: {}, up for {}",
                read("/proc/sys/kernel/osrelease").trim(),
                human(Uptime::now().0)
            ),
        ];
        let pods = [MANIFESTS, "/var/lib/rancher/rke2/agent/pod-manifests"]
            .into_iter()
            .flat_map(static_pod::read_all);
        lines.extend(pods.map(|(_, pod)| format!("{}: {}", pod.program, pod.image)));
        lines.dedup();
        lines
    });
    Ok(lines.await.join("\n"))
}

/// Only changes of condition have the field STATE. A hook's output, which may hold anything, does not.
pub async fn history() -> anyhow::Result<String> {
    let states = ["STATE=ok", "STATE=warn", "STATE=unknown", "STATE=fail"];
    stdout_of(journalctl(MAX_LINES).arg("SYSLOG_IDENTIFIER=hostkeel").args(states)).await
}

pub async fn disk_errors() -> anyhow::Result<String> {
    let log = match stdout_of(journalctl(5000).args(["--priority=warning", "_TRANSPORT=kernel"])).await {
        Ok(log) if !log.is_empty() => log,
        // journald may be stopped, or unable to write.
        _ => stdout_of(Command::new("dmesg").args(["--ctime", "--level=emerg,alert,crit,err,warn"])).await?,
    };
    let lines: Vec<_> =
        log.lines().filter(|line| DISK_WORDS.iter().any(|word| line.to_lowercase().contains(word))).collect();
    Ok(lines[lines.len().saturating_sub(MAX_LINES)..].join("\n"))
}

fn journalctl(lines: usize) -> Command {
    let mut command = Command::new("journalctl");
    command
        .args(["--quiet", "--no-pager", "--no-hostname", "--utc", "--output=short-iso"])
        .arg(format!("--lines={lines}"));
    command
}

pub async fn validation(config: &Path) -> anyhow::Result<String> {
    own_command(config, &["validate"]).await
}

/// The routes that are in doubt come first.
pub async fn routes(config: &Path, kind: &str) -> anyhow::Result<String> {
    let listing = own_command(config, &["routes", "list", kind]).await?;
    let mut lines: Vec<_> = listing.lines().map(String::from).collect();
    lines.sort_by_key(|line| line.starts_with("ok ") || line.starts_with("ignored "));
    Ok(first_lines(lines))
}

/// The disks, and what holds each path of the config. It reads only the table, since a disk may hang.
pub async fn mounts(config: Option<&Config>) -> anyhow::Result<String> {
    let table = unblock(|| Table::parse(BufReader::new(File::open("/proc/self/mountinfo")?))).await?;
    let paths = config.into_iter().flat_map(|config| {
        config.all::<Mount>().map(|(_, mount)| &mount.path).chain([&config.runtime_dir, &config.state_dir])
    });
    let holders: Vec<_> = paths.filter_map(|path| table.holder(path)).collect();
    let mut entries: Vec<_> =
        table.entries().iter().filter(|it| it.is_disk() && it.whole || holders.contains(it)).collect();
    // Pods' volumes have the longest paths.
    entries.sort_by_key(|entry| entry.point.components().count());
    let line = |entry: &Entry| {
        let is_read_only = entry.mount_read_only || entry.filesystem_read_only;
        let state = if entry.shut_down {
            "shut down"
        } else if is_read_only {
            "ro"
        } else {
            "rw"
        };
        format!("{:?}: {}, {state}", entry.point, entry.describe())
    };
    Ok(first_lines(entries.into_iter().map(line).collect()))
}

fn first_lines(mut lines: Vec<String>) -> String {
    if lines.len() > MAX_LINES {
        let more = lines.split_off(MAX_LINES).len();
        lines.push(format!("and {more} more"));
    }
    lines.join("\n")
}

/// In a process of its own, which can hang on a disk without holding up the report.
async fn own_command(config: &Path, arguments: &[&str]) -> anyhow::Result<String> {
    let mut command = Command::new("/proc/self/exe");
    command.arg("--config").arg(config).args(arguments).env_remove("HOSTKEEL_LOG");
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await?;
    Ok(String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into())
}

async fn stdout_of(command: &mut Command) -> anyhow::Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
