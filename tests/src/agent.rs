//! The built binary, with a config and directories of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::process::{Background, Output, first_child};
use crate::wait;

/// `$HOSTKEEL_BIN`, or else the binary in the target directory that this program was built in.
pub fn binary() -> PathBuf {
    let beside = || std::env::current_exe().unwrap().parent().unwrap().with_file_name("hostkeel");
    std::env::var_os("HOSTKEEL_BIN").map_or_else(beside, PathBuf::from)
}

/// A file of this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

#[derive(Debug)]
pub struct Condition {
    pub state: String,
    pub reason: String,
    pub since: String,
    pub message: String,
    pub hint: String,
}

impl Condition {
    /// Picks one out of the output of `status --json` or `check --json`.
    pub fn find(report: &Value, subject: &str) -> Option<Self> {
        let found =
            report["conditions"].as_array()?.iter().find(|condition| condition["subject"] == subject)?;
        let text = |key: &str| found[key].as_str().unwrap().to_owned();
        Some(Self {
            state: text("state"),
            reason: text("reason"),
            since: text("since"),
            message: text("message"),
            hint: text("hint"),
        })
    }
}

pub struct Agent {
    daemon: Option<Background>,
    /// On tmpfs. It holds `hostkeel.toml`, `run/`, `state/` and `log`.
    dir: TempDir,
    environment: Vec<(String, String)>,
    launcher: Vec<String>,
}

impl Agent {
    /// Writes the config and starts nothing. `watch_host` is off unless `config` mentions it.
    pub fn new(config: &str) -> Self {
        let dir = tempfile::Builder::new().prefix("hostkeel-").tempdir_in("/dev/shm").unwrap();
        let agent = Self { daemon: None, dir, environment: Vec::new(), launcher: Vec::new() };
        agent.configure(config);
        agent
    }

    pub fn running(config: &str) -> Self {
        let mut agent = Self::new(config);
        agent.start();
        agent
    }

    pub fn configure(&self, config: &str) {
        let defaults = [("runtime_dir", "'run'"), ("state_dir", "'state'"), ("watch_host", "false")];
        let missing = defaults.iter().filter(|(key, _)| !config.contains(key));
        let head: String = missing.map(|(key, value)| format!("{key} = {value}\n")).collect();
        self.write("hostkeel.toml", head + config);
    }

    /// Sets a variable for the daemon and every command.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.environment.push((name.into(), value.into()));
    }

    /// Runs the daemon and every command as the child of this command, such as `nsenter`.
    pub fn launch_with(&mut self, launcher: Vec<String>) {
        self.launcher.extend(launcher);
    }

    /// A path beside the config, which a config can therefore name as it is.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut words = self.launcher.iter().map(PathBuf::from).chain([binary()]);
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .envs(self.environment.iter().cloned());
        command.arg("--config").arg(self.path("hostkeel.toml")).args(arguments);
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    /// Starts the daemon without waiting for it.
    pub fn spawn(&mut self) {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        self.daemon =
            Some(Background::spawn(self.command(&["run"]).stdout(log.try_clone().unwrap()).stderr(log)));
    }

    /// Starts the daemon, and waits until it answers.
    pub fn start(&mut self) {
        self.spawn();
        wait::until("the agent answers", || {
            assert!(self.daemon.as_mut().unwrap().0.try_wait().unwrap().is_none(), "the agent has exited");
            self.condition("agent:self").is_some()
        });
    }

    /// Stops the daemon as systemd would.
    pub fn stop(&mut self) {
        self.signal(Signal::SIGTERM);
        let mut daemon = self.daemon.take().unwrap();
        let status = wait::for_value(|| daemon.0.try_wait().unwrap().ok_or("the agent does not stop"));
        assert!(status.success(), "{status}");
    }

    pub fn kill(&mut self) {
        self.daemon = None;
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().cast_signed()), signal).unwrap();
    }

    pub fn pid(&self) -> u32 {
        let pid = self.daemon.as_ref().expect("the agent runs").0.id();
        if self.launcher.is_empty() { pid } else { first_child(pid).expect("the agent runs") }
    }

    /// The daemon's peak memory in MiB, without its code: a debug binary maps 40 MiB, and the shipped one 8.
    pub fn peak_data_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kib = |name| {
            let value = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            value.trim_end_matches("kB").trim().parse::<u64>().unwrap()
        };
        kib("VmHWM:").saturating_sub(kib("RssFile:")) >> 10
    }

    /// Writes a new config, and waits until the daemon has taken or refused it.
    pub fn reload(&self, config: &str) {
        let reloads = || self.log().matches("reload").count();
        let before = reloads();
        self.configure(config);
        self.signal(Signal::SIGHUP);
        wait::until("the agent reloads", || reloads() > before);
    }

    /// All that the daemon has written to stderr, over all its starts.
    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    /// From the running daemon.
    pub fn condition(&self, subject: &str) -> Option<Condition> {
        Condition::find(&serde_json::from_str(&self.cli(&["status", "--json"]).stdout).ok()?, subject)
    }

    #[track_caller]
    pub fn await_reason(&self, subject: &str, reason: &str) -> Condition {
        wait::for_value(|| match self.condition(subject) {
            Some(condition) if condition.reason == reason => Ok(condition),
            other => Err(format!("{subject} should be {reason}, and is {other:?}")),
        })
    }

    /// Waits for a reason whose message has `words`.
    #[track_caller]
    pub fn await_message(&self, subject: &str, reason: &str, words: &str) -> Condition {
        wait::for_value(|| match self.condition(subject) {
            Some(condition) if condition.reason == reason && condition.message.contains(words) => {
                Ok(condition)
            }
            other => Err(format!("{subject} should be {reason} with {words:?}, and is {other:?}")),
        })
    }

    /// From `hostkeel check`.
    #[track_caller]
    pub fn check(&self, subject: &str) -> Condition {
        let output = self.cli(&["check", "--json", subject]);
        Condition::find(&output.json(), subject).unwrap_or_else(|| panic!("no {subject} in {output:?}"))
    }

    pub fn token_file(&self, name: &str, file: &str) -> PathBuf {
        self.path(&format!("run/tokens/{name}/{file}"))
    }

    /// The published token, once there is one.
    #[track_caller]
    pub fn token(&self, name: &str) -> String {
        wait::for_value(|| fs::read_to_string(self.token_file(name, "token")))
    }

    /// The published token, once it is no longer `old`.
    #[track_caller]
    pub fn next_token(&self, name: &str, old: &str) -> String {
        wait::for_value(|| {
            Some(self.token(name)).filter(|token| token != old).ok_or("the token does not change")
        })
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the agent's log\n{}", self.log());
        }
    }
}
