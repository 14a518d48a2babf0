//! Runs an operator's program, with no shell and within its time limit.

use std::process::Stdio;

use anyhow::{anyhow, bail};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::process::Command;

use crate::config::Hook;
use crate::duration::{SECOND, human};

/// Marks every process of one run, also those that leave its process group.
const MARK: &str = "HOSTKEEL_HOOK_ID";

/// All that a hook gets of the agent's environment. Any other variable may be a credential, or lead to one.
const INHERITED: [&str; 8] = ["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "TMPDIR", "TZ", "USER"];

/// What becomes of a hook that still runs when the agent stops.
#[derive(Clone, Copy, PartialEq)]
pub enum AtExit {
    Kill,
    /// For a restart: cut off between its stop and its start, it would leave the program down.
    Leave,
}

/// Runs `hook` with `variables` in its environment. The error says how it failed.
///
/// It has a task of its own, so that a reload does not cut it short. Its output is not read, since it
/// may hold a token. Under systemd it goes to the hook's own unit.
pub async fn run(hook: &Hook, variables: &[(&'static str, String)], at_exit: AtExit) -> anyhow::Result<()> {
    spawn(format!("{:016x}", fastrand::u64(..)), hook, variables, at_exit).await
}

/// The same, for runs that must keep their order. A run's unit outlives the agent, and systemd refuses the next
/// with that `name` until it has ended.
pub async fn run_as(name: &str, hook: &Hook, variables: &[(&'static str, String)]) -> anyhow::Result<()> {
    spawn(name.into(), hook, variables, AtExit::Kill).await
}

async fn spawn(
    name: String,
    hook: &Hook,
    variables: &[(&'static str, String)],
    at_exit: AtExit,
) -> anyhow::Result<()> {
    let (hook, variables) = (hook.clone(), variables.to_vec());
    let task = tokio::task::spawn_local(async move { follow(&name, &hook, &variables, at_exit).await });
    task.await.unwrap_or_else(|_| bail!("its task has panicked"))
}

async fn follow(
    name: &str,
    hook: &Hook,
    variables: &[(&str, String)],
    at_exit: AtExit,
) -> anyhow::Result<()> {
    let (unit, id) = (format!("hostkeel-hook-{name}"), format!("{:016x}", fastrand::u64(..)));
    let in_unit = std::env::var_os("NOTIFY_SOCKET").is_some() && sd_notify::booted().unwrap_or(false);
    let (mut command, limit) = if in_unit {
        // systemd enforces the limit; ours only catches a systemd-run that hangs.
        (as_unit(hook, variables, &unit), hook.timeout + 5 * SECOND)
    } else {
        (as_child(hook, variables), hook.timeout)
    };
    command.env(MARK, &id).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);

    let program = &hook.command;
    let advice = if program.has_space_in_program() {
        "; no shell is involved, so write each argument as a string of its own"
    } else {
        ""
    };
    let started = tokio::time::Instant::now();
    let mut child = command.spawn().map_err(|error| anyhow!("cannot start {program}: {error}{advice}"))?;
    let mut running = Running {
        group: child.id().map(|id| Pid::from_raw(id.cast_signed())),
        id,
        is_spared: at_exit == AtExit::Leave,
    };
    let Ok(status) = tokio::time::timeout(limit, child.wait()).await else {
        running.is_spared = false;
        return Err(timed_out(hook));
    };
    running.group = None;
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(_) if started.elapsed() >= hook.timeout => Err(timed_out(hook)),
        Ok(status) if in_unit => {
            bail!("{program} failed ({status}); its output is in `journalctl -u {unit}`{advice}")
        }
        Ok(status) => bail!("{program} failed ({status})"),
        Err(error) => bail!("cannot wait for {program}: {error}"),
    }
}

fn timed_out(hook: &Hook) -> anyhow::Error {
    anyhow!("{} timed out after {} and was ended", hook.command, human(hook.timeout))
}

fn without_credentials(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

fn as_child(hook: &Hook, variables: &[(&str, String)]) -> Command {
    let words = hook.command.expose();
    let mut command = without_credentials(&words[0]);
    command.args(&words[1..]).envs(variables.iter().cloned());
    command
}

/// A child would share the agent's sandbox and memory cap; a unit of its own does not.
fn as_unit(hook: &Hook, variables: &[(&str, String)], unit: &str) -> Command {
    let mut command = without_credentials("systemd-run");
    // A oneshot unit counts death by SIGTERM as a failure. Without default dependencies it can run early in boot.
    command.args([
        "--quiet",
        "--wait",
        "--collect",
        "--service-type=oneshot",
        "--property=DefaultDependencies=no",
    ]);
    command.args(["--description=hostkeel hook", "--property=KillSignal=SIGKILL", "--unit", unit]);
    command.arg(format!("--property=TimeoutStartSec={}ms", hook.timeout.as_millis()));
    command.args(variables.iter().map(|(name, value)| format!("--setenv={name}={value}")));
    let words = hook.command.expose();
    // systemd expands variables in arguments.
    command.arg("--").arg(&words[0]).args(words[1..].iter().map(|word| word.replace('$', "$$")));
    command
}

/// Ends all that a hook started, if it runs out of time or the agent stops.
struct Running {
    /// Set until the leader is reaped, so the id cannot have been reused.
    group: Option<Pid>,
    id: String,
    is_spared: bool,
}

impl Drop for Running {
    fn drop(&mut self) {
        let Some(group) = self.group.filter(|_| !self.is_spared) else { return };
        let _ = killpg(group, Signal::SIGKILL);
        let mark = format!("{MARK}={}", self.id);
        // Reading a process's environment waits for that process's memory.
        let _ = std::thread::Builder::new().spawn(move || kill_marked(&mark));
    }
}

fn kill_marked(mark: &str) {
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Ok(pid) = entry.file_name().to_string_lossy().parse() else { continue };
        let environment = std::fs::read(entry.path().join("environ")).unwrap_or_default();
        if environment.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes()) {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }
}
