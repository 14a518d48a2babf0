//! Real etcd members. Use them inside `sandbox::isolated`, since their ports are fixed.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hostkeel_tests::certs::Certificate;
use hostkeel_tests::process::{Background, Output};
use hostkeel_tests::wait;
use tempfile::TempDir;

pub const URL: &str = "http://127.0.0.1:2379";

fn scratch() -> TempDir {
    tempfile::tempdir_in("/dev/shm").unwrap()
}

/// One member with no TLS, at [`URL`]. Every one has the same configuration, and so the same id.
pub struct Etcd {
    process: Option<Background>,
    dir: TempDir,
}

impl Etcd {
    pub fn start(flags: &[&str]) -> Self {
        Self::start_in("etcd".as_ref(), scratch(), flags)
    }

    /// Version 3.5, and its process id.
    pub fn start_3_5(flags: &[&str]) -> (Self, u32) {
        let etcd = Self::start_in(&hostkeel_tests::kubeadm::etcd_3_5("etcd"), scratch(), flags);
        let pid = etcd.process.as_ref().unwrap().0.id();
        (etcd, pid)
    }

    /// Restores under a new cluster id, as etcd-manager does.
    pub fn restore(snapshot: &Path) -> Self {
        let dir = scratch();
        let mut restore = Command::new("etcdctl");
        restore.args(["snapshot", "restore", "--data-dir=data", "--initial-cluster-token=restored"]);
        Output::of(restore.arg(snapshot).current_dir(&dir)).success();
        Self::start_in("etcd".as_ref(), dir, &[])
    }

    fn start_in(program: &Path, dir: TempDir, flags: &[&str]) -> Self {
        let mut command = Command::new(program);
        command
            .args(["--data-dir=data", "--listen-client-urls", URL, "--advertise-client-urls", URL])
            .args(flags);
        command.current_dir(&dir).stderr(File::create(dir.path().join("log")).unwrap());
        let etcd = Self { process: Some(Background::spawn(&mut command)), dir };
        wait::until("etcd serves", || Output::of(Command::new("etcdctl").args(["get", "health"])).code == 0);
        etcd
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    #[track_caller]
    pub fn ctl(&self, arguments: &[&str]) -> String {
        let mut command = Command::new("etcdctl");
        Output::of(command.arg("--command-timeout=100s").args(arguments).current_dir(&self.dir)).success()
    }

    /// In hex.
    pub fn cluster_id(&self) -> String {
        let reply: serde_json::Value = serde_json::from_str(&self.ctl(&["get", "x", "-w", "json"])).unwrap();
        format!("{:x}", reply["header"]["cluster_id"].as_u64().unwrap())
    }
}

/// Delays each sync of a running process, until the result is dropped.
pub fn delay_syncs(pid: u32, seconds: f64) -> Background {
    let inject = format!("inject=fsync,fdatasync:delay_enter={}", (seconds * 1e6) as u64);
    let mut command = Command::new("strace");
    command.args([
        "-f",
        "-o",
        "/dev/null",
        "-e",
        "trace=fsync,fdatasync",
        "-e",
        &inject,
        "-p",
        &pid.to_string(),
    ]);
    let mut strace = Background::spawn(command.stderr(Stdio::piped()));
    let mut line = String::new();
    BufReader::new(strace.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(line.contains("attached"), "{line}");
    strace
}

/// The certificates and flags of a cluster as kops makes it. It demands a client certificate, and each
/// member's own is good only for 127.0.0.1 and a name that does not resolve.
pub struct KopsCluster {
    dir: TempDir,
    size: usize,
}

impl KopsCluster {
    pub fn new(size: usize) -> Self {
        let (cluster, ca) = (Self { dir: scratch(), size }, Certificate::authority("etcd-ca", 999));
        fs::write(cluster.path("ca.crt"), &ca.pem).unwrap();
        for name in (0..size).map(Self::name).chain(["client".into()]) {
            let own = ca.issue(&[&format!("{name}.internal.invalid"), "127.0.0.1"], 99);
            fs::write(cluster.path(&format!("{name}.crt")), own.pem).unwrap();
            fs::write(cluster.path(&format!("{name}.key")), own.key).unwrap();
        }
        cluster
    }

    pub fn name(member: usize) -> String {
        format!("etcd-{member}")
    }

    fn address(member: usize) -> String {
        format!("127.0.1.{}", member + 1)
    }

    fn local_url(member: usize) -> String {
        format!("https://127.0.0.1:{}", 5000 + member)
    }

    /// In the directory that the members must run in.
    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub fn flags(&self, member: usize) -> Vec<String> {
        let (name, peer_url) =
            (Self::name(member), |member| format!("http://{}:2380", Self::address(member)));
        let all: Vec<_> =
            (0..self.size).map(|member| format!("{}={}", Self::name(member), peer_url(member))).collect();
        let flags = format!(
            "--name={name} --data-dir={name}.data --initial-cluster={} \
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} \
             --listen-client-urls=https://{}:4001,{} --advertise-client-urls=https://{name}.internal.invalid:4001 \
             --client-cert-auth --trusted-ca-file=ca.crt --cert-file={name}.crt --key-file={name}.key",
            all.join(","),
            Self::address(member),
            Self::local_url(member),
            peer = peer_url(member),
        );
        flags.split(' ').map(String::from).collect()
    }

    /// `[etcd.main]` on the host of `member`. More keys may follow it.
    pub fn section(&self, member: usize) -> String {
        let [ca, cert, key] = ["ca.crt", "client.crt", "client.key"].map(|file| self.path(file));
        let peers: Vec<_> = (0..self.size).map(Self::address).collect();
        let url = Self::local_url(member);
        format!(
            "[etcd.main]\nurl = '{url}'\nca = {ca:?}\ncert = {cert:?}\nkey = {key:?}\npeers = {peers:?}\n"
        )
    }

    pub fn ctl(&self, member: usize, arguments: &[&str]) -> Output {
        let mut command = Command::new("etcdctl");
        command.args(["--cacert=ca.crt", "--cert=client.crt", "--key=client.key", "--endpoints"]);
        Output::of(command.arg(Self::local_url(member)).args(arguments).current_dir(&self.dir))
    }
}
