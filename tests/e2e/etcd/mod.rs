//! `[etcd.*]`, against real etcd and a real API server.

mod data;
mod health;
mod kubernetes;
mod maintenance;
mod members;
mod warnings;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use hostkeel_tests::process::Background;
use hostkeel_tests::wait;
use nix::sys::signal::Signal;

use crate::services::etcd::{KopsCluster, URL};

const SUBJECT: &str = "etcd:main";

fn section(keys: &str) -> String {
    format!("[etcd.main]\nurl = '{URL}'\nevery = '200ms'\n{keys}")
}

/// The running members of one cluster.
struct Members {
    processes: Vec<Option<Background>>,
    cluster: KopsCluster,
    program: PathBuf,
}

impl Members {
    fn stopped(size: usize) -> Self {
        Self {
            processes: (0..size).map(|_| None).collect(),
            cluster: KopsCluster::new(size),
            program: "etcd".into(),
        }
    }

    fn start(size: usize) -> Self {
        Self::start_with("etcd".into(), size)
    }

    /// Returns once each member serves.
    fn start_with(program: PathBuf, size: usize) -> Self {
        let mut members = Self { program, ..Self::stopped(size) };
        (0..size).for_each(|member| members.resume(member));
        for member in 0..size {
            wait::until("the member serves", || members.cluster.ctl(member, &["get", "x"]).code == 0);
        }
        members
    }

    fn resume(&mut self, member: usize) {
        let mut etcd = Command::new(&self.program);
        etcd.args(self.cluster.flags(member)).current_dir(self.cluster.path("")).stderr(Stdio::null());
        self.processes[member] = Some(Background::spawn(&mut etcd));
    }

    fn stop(&mut self, member: usize) {
        self.processes[member] = None;
    }

    fn signal(&self, member: usize, signal: Signal) {
        self.processes[member].as_ref().unwrap().signal(signal);
    }

    /// Through the second member. etcd refuses until the others have been connected for some seconds.
    fn remove(&mut self, member: usize) {
        let list = || self.cluster.ctl(1, &["member", "list"]).stdout;
        let name = KopsCluster::name(member);
        wait::until("the member is removed", || match list().lines().find(|line| line.contains(&name)) {
            Some(line) => {
                self.cluster.ctl(1, &["member", "remove", line.split(',').next().unwrap()]).code == 0
            }
            None => !list().is_empty(),
        });
        self.stop(member);
    }

    fn section(&self, member: usize) -> String {
        self.cluster.section(member) + "every = '500ms'\n"
    }
}

/// The key itself, which no message may hold.
const KEY: &str = "c2VjcmV0LWtleS1vZi10aGlydHktdHdvLWJ5dGVzISE=";

/// Secrets are written with the first key. Values in the clear can be read too.
fn encryption_config(names: &[&str]) -> String {
    let keys: String =
        names.iter().map(|name| format!("      - {{name: {name}, secret: {KEY}}}\n")).collect();
    format!(
        "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n\
         - resources: [secrets]\n  providers:\n  - aescbc:\n      keys:\n{keys}  - identity: {{}}\n"
    )
}
