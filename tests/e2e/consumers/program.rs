//! Scripts that stand in for a program, with a loop that starts them again as kubelet would.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use hostkeel_tests::process::{Background, shell};
use hostkeel_tests::wait;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::TempDir;

/// Waits for a signal, and takes no CPU.
pub const IDLE: &str = "sleep infinity & wait";

pub struct Program {
    supervisor: Background,
    dir: TempDir,
}

impl Program {
    /// `script` finds a directory of its own in `$DIR`. It is not started while that holds `stay-down`.
    pub fn start(command: &[&str], script: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join(command[0]);
        fs::write(&file, format!("#!/bin/bash\n{script}\n")).unwrap();
        shell(&format!("chmod +x {file:?}"));
        let keep = format!(
            "while :; do [[ -e $DIR/stay-down ]] || {{ {file:?} {} & echo $! >>$DIR/starts; wait $!; }}; sleep 0.1; done",
            command[1..].join(" ")
        );
        let mut supervisor = Command::new("bash");
        supervisor.args(["-c", &keep]).env("DIR", dir.path()).process_group(0);
        let program = Self { supervisor: Background::spawn(&mut supervisor), dir };
        program.await_starts(1);
        program
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub fn lines(&self, file: &str) -> Vec<String> {
        fs::read_to_string(self.path(file)).unwrap_or_default().lines().map(String::from).collect()
    }

    /// Makes or removes a file that the script looks for.
    pub fn switch(&self, file: &str, on: bool) {
        if on { fs::write(self.path(file), "") } else { fs::remove_file(self.path(file)) }.unwrap();
    }

    pub fn starts(&self) -> usize {
        self.lines("starts").len()
    }

    pub fn pid(&self) -> String {
        self.lines("starts").pop().unwrap()
    }

    #[track_caller]
    pub fn await_starts(&self, count: usize) {
        wait::until("the program starts", || self.starts() >= count);
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.supervisor.0.id().cast_signed()), Signal::SIGKILL);
    }
}
