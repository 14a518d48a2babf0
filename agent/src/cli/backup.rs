//! `hostkeel backup`

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Exit, Failure, Outcome, output};
use crate::daemon::Runner;
use crate::health::{Fault, Reason, State};
use crate::host::store::Store;
use crate::text::{bytes, printable};
use crate::watch::Config;
use crate::watch::backup::config::Backup;
use crate::watch::backup::snapshot::KubeSystem;
use crate::watch::backup::verify::{Expected, Report, verify_file, verify_store};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Read the newest backup now, and say whether it would restore
    #[command(group = clap::ArgGroup::new("what").required(true))]
    Verify {
        /// The name of a [backup.NAME]
        #[arg(group = "what")]
        name: Option<String>,
        /// Read this file, and not a section's store
        #[arg(long, value_name = "PATH", group = "what")]
        file: Option<PathBuf>,
        /// Compare with the cluster and keys of this [etcd.NAME] [default: the section's `etcd`]
        #[arg(long, value_name = "NAME")]
        etcd: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(Args { action: Action::Verify { name, file, etcd, json } }: Args, path: &Path) -> Outcome {
    // A lone file can be verified on any machine, whatever its config.
    let config =
        if name.is_some() || etcd.is_some() { super::load(path).await? } else { Config::parse(path, "")? };
    let etcd = etcd.as_deref().map(|name| config.get(name).map(|section| (name, section)));
    let (etcd, store) = (etcd.transpose().map_err(Failure::usage)?, Store::new(&config));
    let report = if let Some(file) = file {
        file.metadata().map_err(|error| Failure::usage(format!("{}: {error}", file.display())))?;
        verify_file(&file, &Expected::of(etcd, &store).await).await
    } else {
        let name = name.unwrap_or_default();
        let section: &Backup = config.get(name.trim_start_matches("backup:")).map_err(|error| {
            Failure::usage(format!(
                "{error}{}",
                if Path::new(&name).is_file() { "; for a file, use --file" } else { "" }
            ))
        })?;
        let expected = Expected::of(etcd.or(section.etcd_section()), &store).await;
        verify_store(section, &expected, &Runner::for_command(&config).context).await
    };
    let worst = report.faults.first().cloned().unwrap_or_else(|| Fault::new(Reason::Ok, &report.summary, ""));
    output::print(&if json { as_json(&worst, &report) } else { as_text(&worst, &report) })?;
    Ok(match worst.state {
        State::Ok | State::Warn => Exit::Healthy,
        State::Unknown => Exit::Unknown,
        State::Fail => Exit::Failed,
    })
}

fn cluster(kube_system: &KubeSystem) -> Option<&str> {
    if let KubeSystem::Uid(uid) = kube_system { Some(uid) } else { None }
}

fn as_json(worst: &Fault, Report { faults, backup, contents, newest_good, .. }: &Report) -> String {
    let fault = |Fault { reason, message, hint, .. }: &Fault| json!({"state": reason.state(), "reason": reason, "message": message, "hint": hint});
    let (mut report, contents) = (fault(worst), contents.as_ref());
    for (key, value) in [
        ("healthy", json!(worst.state == State::Ok)),
        ("others", faults.iter().skip(1).map(fault).collect()),
        ("backup", json!(backup)),
        ("newest_good", json!(newest_good)),
        ("size", json!(contents.map(|contents| contents.size))),
        ("has_hash", json!(contents.map(|contents| contents.has_hash))),
        ("revision", json!(contents.map(|contents| contents.revision))),
        ("cluster", json!(contents.and_then(|contents| cluster(&contents.kube_system)))),
        ("secrets", json!(contents.map(|contents| contents.secrets))),
        ("encrypted", json!(contents.map(|contents| contents.encrypted))),
    ] {
        report[key] = value;
    }
    format!("{report:#}\n")
}

fn as_text(worst: &Fault, Report { faults, contents, .. }: &Report) -> String {
    let mut rows = Vec::new();
    for Fault { reason, message, hint, .. } in [worst].into_iter().chain(faults.iter().skip(1)) {
        match reason.state() {
            State::Ok => rows.push(("ok".into(), message.clone())),
            state => rows
                .extend([(state.to_string(), format!("{reason}: {message}")), (String::new(), hint.clone())]),
        }
    }
    if let Some(contents) = contents {
        let no_uid = if contents.kube_system == KubeSystem::Absent {
            "no kube-system"
        } else {
            "kube-system is encrypted"
        };
        let facts = [
            ("size", format!("{}, uncompressed", bytes(contents.size))),
            (
                "hash",
                if contents.has_hash {
                    "the SHA-256 matches"
                } else {
                    "none; a restore needs --skip-hash-check"
                }
                .into(),
            ),
            ("revision", contents.revision.to_string()),
            ("cluster", cluster(&contents.kube_system).unwrap_or(no_uid).into()),
            ("secrets", contents.secrets.to_string()),
            ("encrypted", format!("{} values", contents.encrypted)),
        ];
        rows.extend(facts.map(|(label, text)| (label.into(), text)));
    }
    rows.iter().map(|(label, text)| format!("{label:9}  {}\n", printable(text))).collect()
}
