//! A real kubeadm control plane. Use it inside a sandbox, since its addresses are fixed.
//!
//! kubeadm writes each node's files, and the manifests' commands run as plain processes: there is no
//! kubelet. Starting one takes many seconds of CPU, so put many steps on one cluster.

mod node;

use std::path::PathBuf;
use std::process::Command;

use crate::process::{Background, Output, shell};
use crate::wait;
pub use node::{Node, Program};

/// The test's own address on the nodes' network, and their default gateway.
pub const GATEWAY: &str = "10.77.0.1";

/// As a node sees it.
pub const ENCRYPTION_CONFIG: &str = "/etc/kubernetes/encryption.yaml";

pub struct Options<'a> {
    pub nodes: usize,
    /// The text of an EncryptionConfiguration.
    pub encryption: Option<&'a str>,
    /// What runs on every node. Others can be started later, with [`Node::start`].
    pub programs: &'a [Program],
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { nodes: 1, encryption: None, programs: &[Program::Etcd, Program::ApiServer] }
    }
}

pub struct Cluster {
    /// `cp1` at 10.77.0.11, and so on.
    pub nodes: Vec<Node>,
    /// Holds the network namespace of the bridge.
    _switch: Background,
}

impl Cluster {
    /// Returns once every etcd member and API server is ready.
    pub fn start(options: Options) -> Self {
        let switch = start_switch();
        plug(&switch, "test", std::process::id());
        shell(&format!("ip address add {GATEWAY}/24 dev kube0; ip link set kube0 up"));
        let mut nodes: Vec<Node> = Vec::new();
        for index in 0..options.nodes {
            let node = Node::create(index);
            plug(&switch, &node.name, node.pid());
            node.init(&options, nodes.first());
            nodes.push(node);
        }
        for program in Program::ALL.into_iter().filter(|program| options.programs.contains(program)) {
            nodes.iter_mut().for_each(|node| node.start(program));
            nodes.iter().for_each(|node| node.await_ready(program));
        }
        Self { nodes, _switch: switch }
    }

    /// Runs kubectl as the administrator, against the first node. It must succeed.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.nodes[0].kubectl(arguments).success()
    }

    /// `kubectl apply` of this YAML or JSON.
    #[track_caller]
    pub fn apply(&self, manifest: &str) {
        let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        std::fs::write(&file, manifest).unwrap();
        self.kubectl(&["apply", "--validate=false", "-f", file.path().to_str().unwrap()]);
    }
}

/// Where `tests/install` has put `etcd`, `etcdctl` and `etcdutl` of version 3.5.
pub fn etcd_3_5(program: &str) -> PathBuf {
    tools().join("etcd-3.5/usr/bin").join(program)
}

pub fn kubectl_path() -> PathBuf {
    tools().join("kubectl/bin/kubectl")
}

fn tools() -> PathBuf {
    std::env::var_os("HOSTKEEL_TOOLS")
        .expect("HOSTKEEL_TOOLS is not set; run this test through tests/run")
        .into()
}

/// The search path inside a node.
fn search_path() -> String {
    let (tools, rest) = (tools().display().to_string(), std::env::var("PATH").unwrap());
    format!("{tools}/etcd-3.5/usr/bin:{tools}/kubectl/bin:{rest}")
}

fn start_switch() -> Background {
    let script = "ip link add br0 up type bridge && exec sleep infinity";
    let switch = Background::spawn(Command::new("unshare").args(["--net", "sh", "-c", script]));
    wait::until("the bridge is up", || runs_sleep(switch.0.id()));
    switch
}

fn runs_sleep(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "sleep\n")
}

/// Joins the network namespace of `pid` to the bridge, by an interface named `kube0`.
fn plug(switch: &Background, port: &str, pid: u32) {
    let script = format!("ip link add {port} up master br0 type veth peer name kube0 netns {pid}");
    Output::of(Command::new("nsenter").args([
        "--net",
        "--target",
        &switch.0.id().to_string(),
        "sh",
        "-c",
        &script,
    ]))
    .success();
}
