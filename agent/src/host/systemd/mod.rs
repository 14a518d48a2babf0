//! Asks systemd about units, through `systemctl`. It changes nothing.

mod unit;

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::{Instant, timeout};
pub use unit::{Ending, Unit};

use super::lock;
use super::shared::Shared;
use crate::duration::{MINUTE, SECOND, human};
use crate::text::printable;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A unit's properties take about 1 KiB.
const MAX_LISTING: u64 = 1 << 20;

/// How long a unit's settings are believed. While its main process lives, nothing else can have changed.
const MAX_SETTINGS_AGE: Duration = Duration::from_secs(25);

type Listing = Result<Arc<BTreeMap<String, Unit>>, String>;

static LISTING: Shared<Listing> = Shared::new();

/// The units that the next listing covers, and when each was last asked for.
static WANTED: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());

/// One `systemctl` serves all callers. `name` has its suffix, and no glob.
pub async fn unit(name: &str) -> Result<Unit, String> {
    let is_current = |unit: &Unit, age: Duration| match unit.process {
        Some(process) if unit.active_state == "active" => age < MAX_SETTINGS_AGE && process.is_running(),
        _ if unit.load_state == "not-found" => age < MAX_SETTINGS_AGE,
        _ => age < SECOND,
    };
    listed(name, is_current).await
}

/// As [`unit()`], for a caller that does not ask whether the unit runs.
pub async fn settings(name: &str) -> Result<Unit, String> {
    listed(name, |_, age| age < MAX_SETTINGS_AGE).await
}

async fn listed(name: &str, is_current: impl Fn(&Unit, Duration) -> bool) -> Result<Unit, String> {
    lock(&WANTED).insert(name.into(), Instant::now());
    let is_usable = |listing: &Listing, age: Duration| match listing {
        Ok(units) => units.get(name).is_some_and(|unit| is_current(unit, age)),
        Err(_) => age < SECOND,
    };
    let units = LISTING.get(is_usable, list()).await?;
    units.get(name).cloned().ok_or_else(|| format!("systemctl says nothing of {name}"))
}

async fn list() -> Listing {
    if !std::path::Path::new("/run/systemd/system").exists() {
        return Err("systemd does not run on this host".into());
    }
    let names = {
        let mut wanted = lock(&WANTED);
        wanted.retain(|_, asked| asked.elapsed() < 5 * MINUTE);
        Vec::from_iter(wanted.keys().cloned())
    };
    let mut command = Command::new("systemctl");
    command.args(["show", "--all", "--property", unit::PROPERTIES, "--"]).args(&names);
    let text = start_of_output(&mut command, MAX_LISTING).await?;
    // An empty line ends each unit.
    Ok(Arc::new(names.into_iter().zip(text.split("\n\n").map(Unit::parse)).collect()))
}

/// The first `limit` bytes that one of systemd's tools prints.
pub(super) async fn start_of_output(command: &mut Command, limit: u64) -> Result<String, String> {
    let program = command.as_std().get_program().display().to_string();
    // systemd's tools would report their own exit to the agent's unit.
    command.env_remove("NOTIFY_SOCKET").env("SYSTEMD_COLORS", "0").kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let run = async {
        let mut child = command.spawn()?;
        let mut bytes = Vec::new();
        child.stdout.take().expect("stdout is piped").take(limit).read_to_end(&mut bytes).await?;
        if (bytes.len() as u64) < limit {
            let output = child.wait_with_output().await?;
            if !output.status.success() {
                let complaint = String::from_utf8_lossy(&output.stderr);
                return Err(std::io::Error::other(format!("{:.200}", printable(complaint.trim()))));
            }
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    match timeout(TIMEOUT, run).await {
        Ok(outcome) => outcome.map_err(|error| format!("{program} failed: {error}")),
        Err(_) => Err(format!("systemd does not answer {program} within {}", human(TIMEOUT))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn endless_output_is_cut_and_a_failure_is_quoted() {
        assert_eq!(start_of_output(&mut Command::new("yes"), 4).await.unwrap(), "y\ny\n");
        let failure = start_of_output(Command::new("sh").args(["-c", "echo no bus >&2; exit 1"]), 4).await;
        assert_eq!(failure.unwrap_err(), "sh failed: no bus");
    }

    #[tokio::test(start_paused = true)]
    async fn a_tool_that_hangs_is_named() {
        let failure = start_of_output(Command::new("sleep").arg("600"), 4).await;
        assert_eq!(failure.unwrap_err(), "systemd does not answer sleep within 10s");
    }
}
