//! One node: its own mounts, network, processes and host name.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use crate::agent::Agent;
use crate::process::{Background, Output, first_child, shell};
use crate::wait;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use tempfile::TempDir;

use super::{ENCRYPTION_CONFIG, GATEWAY, Options, kubectl_path, runs_sleep, search_path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
}

impl Program {
    pub const ALL: [Self; 4] = [Self::Etcd, Self::ApiServer, Self::ControllerManager, Self::Scheduler];

    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
        }
    }
}

pub struct Node {
    pub name: String,
    pub address: String,
    running: BTreeMap<Program, Background>,
    /// `unshare`, whose child is the node's first process.
    holder: Background,
    dir: TempDir,
}

fn address(index: usize) -> String {
    format!("10.77.0.{}", 11 + index)
}

impl Node {
    pub(super) fn create(index: usize) -> Self {
        let (name, dir) = (format!("cp{}", index + 1), tempfile::tempdir_in("/dev/shm").unwrap());
        let script = format!(
            r#"for place in etc var/lib; do
                mkdir -p upper/$place work/$place
                mount -t overlay overlay -o lowerdir=/$place,upperdir=$PWD/upper/$place,workdir=$PWD/work/$place /$place
            done
            rm -rf /var/lib/etcd /etc/kubernetes
            mkdir kubernetes /etc/kubernetes
            mount --bind kubernetes /etc/kubernetes
            mount -t tmpfs tmpfs /run
            hostname {name}
            ip link set lo up
            exec sleep infinity"#
        );
        let mut unshare = Command::new("unshare");
        unshare.args(["--mount", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]);
        let holder = Background::spawn(unshare.args(["bash", "-ec", &script]).current_dir(&dir));
        wait::until("the node is set up", || first_child(holder.0.id()).is_some_and(runs_sleep));
        Self { name, address: address(index), running: BTreeMap::new(), holder, dir }
    }

    /// Runs kubeadm. A later node shares the CAs of the `first`.
    pub(super) fn init(&self, options: &Options, first: Option<&Node>) {
        if let Some(first) = first {
            let (from, to) = (first.file("pki"), self.file(""));
            shell(&format!("cd {from:?}/..; cp --parents pki/{{ca,sa,front-proxy-ca,etcd/ca}}.* {to:?}"));
        }
        let members: Vec<_> = (0..options.nodes)
            .map(|index| format!("cp{}=https://{}:2380", index + 1, address(index)))
            .collect();
        let mut api_server = json!({});
        if let Some(text) = options.encryption {
            fs::write(self.file("encryption.yaml"), text).unwrap();
            api_server = json!({
                "extraArgs": [{"name": "encryption-provider-config", "value": ENCRYPTION_CONFIG}],
                "extraVolumes": [{"name": "encryption", "hostPath": ENCRYPTION_CONFIG, "mountPath": ENCRYPTION_CONFIG}],
            });
        }
        let version = "kubeadm.k8s.io/v1beta4";
        let init = json!({
            "apiVersion": version, "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": self.address},
            "nodeRegistration": {"name": self.name, "criSocket": "unix:///run/none.sock"},
        });
        let cluster = json!({
            "apiVersion": version, "kind": "ClusterConfiguration",
            // Without a version, kubeadm asks the internet.
            "kubernetesVersion": "v1.34.0",
            // RSA is the default, but its keys are slow to make.
            "encryptionAlgorithm": if first.is_none() { "RSA-2048" } else { "ECDSA-P256" },
            "etcd": {"local": {"extraArgs": [{"name": "initial-cluster", "value": members.join(",")}]}},
            "apiServer": api_server,
        });
        fs::write(self.file("kubeadm.yaml"), format!("---\n{init}\n---\n{cluster}\n")).unwrap();
        self.shell(&format!(
            r#"ip address add {}/24 dev kube0; ip link set kube0 up; ip route add default via {GATEWAY}
            for phase in "certs all" "kubeconfig all" "etcd local" "control-plane all"; do
                kubeadm init phase $phase --config /etc/kubernetes/kubeadm.yaml
            done
            # etcd 3.5 does not know these.
            sed -i '/--feature-gates/d; /--watch-progress/d' /etc/kubernetes/manifests/etcd.yaml"#,
            self.address
        ));
    }

    /// The node's first process, as the test sees it.
    pub(super) fn pid(&self) -> u32 {
        first_child(self.holder.0.id()).unwrap()
    }

    /// A file under the node's `/etc/kubernetes`, by a path that works both inside the node and outside.
    pub fn file(&self, relative: &str) -> PathBuf {
        self.dir.path().join("kubernetes").join(relative)
    }

    /// The API server, which the test can reach too.
    pub fn url(&self) -> String {
        format!("https://{}:6443", self.address)
    }

    /// The words that run a program inside the node. It ends when `nsenter` is killed.
    fn launcher(&self) -> Vec<String> {
        let words =
            format!("nsenter --target {} --mount --net --uts --pid setpriv --pdeathsig KILL", self.pid());
        words.split(' ').map(String::from).collect()
    }

    pub fn command(&self, program: &str) -> Command {
        let (launcher, mut command) = (self.launcher(), Command::new("nsenter"));
        command.args(&launcher[1..]).arg(program).env("PATH", search_path());
        command
    }

    /// Runs a bash script inside the node. It must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        Output::of(self.command("bash").args(["-euo", "pipefail", "-c", script])).success().trim().into()
    }

    /// An agent, not yet started, whose daemon and commands run inside the node.
    pub fn agent(&self, config: &str) -> Agent {
        let mut agent = Agent::new(config);
        agent.launch_with(self.launcher());
        agent
    }

    /// As the administrator, against this node's API server.
    pub fn kubectl(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(kubectl_path());
        command.env("KUBECONFIG", self.file("super-admin.conf")).env("HOME", self.dir.path());
        Output::of(command.args(arguments))
    }

    /// etcdctl 3.5 inside the node, against its member.
    pub fn etcdctl(&self, arguments: &[&str]) -> Output {
        let mut command = self.command("etcdctl");
        for (flag, file) in [
            ("--cacert", "ca.crt"),
            ("--cert", "healthcheck-client.crt"),
            ("--key", "healthcheck-client.key"),
        ] {
            command.arg(flag).arg(self.file("pki/etcd").join(file));
        }
        Output::of(
            command.args(["--endpoints=https://127.0.0.1:2379", "--command-timeout=30s"]).args(arguments),
        )
    }

    /// Runs the command of the program's manifest, without waiting for it to be ready.
    pub fn start(&mut self, program: Program) {
        self.start_with(program, &[], &[]);
    }

    /// The same, under a `wrapper` such as strace, and with more flags, which win over the manifest's.
    pub fn start_with(&mut self, program: Program, wrapper: &[&str], flags: &[&str]) {
        let manifest = fs::read_to_string(self.file(&format!("manifests/{}.yaml", program.name()))).unwrap();
        let lines = manifest.lines().skip_while(|line| !line.ends_with("- command:")).skip(1);
        let own = lines.map_while(|line| line.strip_prefix("    - "));
        let words: Vec<_> = wrapper.iter().copied().chain(own).chain(flags.iter().copied()).collect();
        let log = File::options().create(true).append(true).open(self.log_path(program)).unwrap();
        let mut command = self.command(words[0]);
        let process =
            Background::spawn(command.args(&words[1..]).stdout(log.try_clone().unwrap()).stderr(log));
        assert!(self.running.insert(program, process).is_none(), "{program:?} was running");
    }

    #[track_caller]
    pub fn await_ready(&self, program: Program) {
        let url = match program {
            Program::Etcd => "http://127.0.0.1:2381/health",
            Program::ApiServer => "https://127.0.0.1:6443/readyz",
            Program::ControllerManager => "https://127.0.0.1:10257/healthz",
            Program::Scheduler => "https://127.0.0.1:10259/healthz",
        };
        wait::for_value(|| match Output::of(self.command("curl").args(["-fsk", "-m", "20", url])).code {
            0 => Ok(()),
            _ => Err(format!("{program:?} on {} is not ready:\n{}", self.name, self.log_tail(program))),
        });
    }

    /// As the test sees it.
    pub fn pid_of(&self, program: Program) -> u32 {
        wait::for_value(|| first_child(self.running[&program].0.id()).ok_or("the program does not run"))
    }

    pub fn signal(&self, program: Program, signal: Signal) {
        let (launcher, pid) = (&self.running[&program], self.pid_of(program));
        kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
        // nsenter stops when its child does, and lets the child go on when it goes on itself.
        if signal != Signal::SIGSTOP {
            launcher.signal(Signal::SIGCONT);
        }
    }

    /// Kills the program, and waits until it is gone. A controller that has lost its lease has ended by itself.
    pub fn stop(&mut self, program: Program) {
        let mut launcher = self.running.remove(&program).unwrap();
        if let Some(pid) = first_child(launcher.0.id()) {
            let _ = kill(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL);
            launcher.signal(Signal::SIGCONT);
            launcher.0.wait().unwrap();
        }
    }

    pub fn restart(&mut self, program: Program) {
        self.stop(program);
        self.start(program);
        self.await_ready(program);
    }

    fn log_path(&self, program: Program) -> PathBuf {
        self.dir.path().join(format!("{}.log", program.name()))
    }

    fn log_tail(&self, program: Program) -> String {
        shell(&format!("tail -n 5 {:?} | cut -c 1-400", self.log_path(program)))
    }
}
