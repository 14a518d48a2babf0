//! The keys and tables that belong to no section.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_inline_default::serde_inline_default;

use super::{Command, FilePath, Hook, NewFile, Paging, Period, SecretFile, SecretUrl, paging};
use crate::duration::{MINUTE, SECOND};

/// These keys come before the first section.
#[serde_inline_default]
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Settings {
    /// Where tokens are published. It must be on tmpfs, and belong to root or to the agent's user. A change
    /// needs a restart.
    #[serde_inline_default("/run/hostkeel".into())]
    #[serde(deserialize_with = "FilePath::plain")]
    #[schemars(with = "FilePath")]
    pub runtime_dir: PathBuf,
    /// What the agent remembers across a reboot: the sections that it found, the pause, silences, pages that
    /// wait, refused passwords, the first cluster and disk seen, the dates of old certificates, and the
    /// results of costly checks. It holds no secrets. A change needs a restart.
    #[serde_inline_default("/var/lib/hostkeel".into())]
    #[serde(deserialize_with = "FilePath::plain")]
    #[schemars(with = "FilePath")]
    pub state_dir: PathBuf,
    /// Allows secrets to be written to a disk.
    #[serde(default)]
    pub allow_disk: bool,
    /// Also watches this host and all that the agent finds on it. `hostkeel config` shows those sections.
    #[serde_inline_default(true)]
    pub watch_host: bool,
    /// For this long after the start, a mount, file or program that has not been seen since the boot is
    /// Pending, and not a failure.
    #[serde(default)]
    pub startup_grace: Duration,
    /// Names the cluster in every page. The default is the installer's name for it, unless that is a stock one such
    /// as `kubernetes`; or else the start of kube-system's UID.
    #[serde(default, deserialize_with = "paging::cluster_name")]
    pub cluster_name: Option<String>,
    /// Labels for every page, such as `{ team = "core" }`. At most 32, with names of letters, digits and `_`.
    #[serde(default, deserialize_with = "paging::labels")]
    pub labels: BTreeMap<String, String>,
    /// Runs when a fault begins or ends, with no wait, and again until it succeeds. It gets
    /// `HOSTKEEL_SUBJECT`, `HOSTKEEL_STATE`, `HOSTKEEL_REASON`, `HOSTKEEL_KEY`, `HOSTKEEL_MESSAGE`,
    /// `HOSTKEEL_HINT` and `HOSTKEEL_CAUSED_BY`. When a fault ends, `HOSTKEEL_ENDED_REASON` and
    /// `HOSTKEEL_ENDED_KEY` name it, and the others give the subject's new or worst remaining fault, or `ok`.
    on_condition: Option<Command>,
    /// After this long, a command is ended together with all that it started.
    #[serde_inline_default(Period(30 * SECOND))]
    hook_timeout: Period,
    pub identity_endpoint: Option<IdentityEndpoint>,
    #[serde(default)]
    pub paging: Paging,
    pub heartbeat: Option<Heartbeat>,
    #[serde(default)]
    pub metrics: Metrics,
    pub kubernetes: Option<Kubernetes>,
    /// The config file and its drop-ins, as far as they exist.
    #[serde(skip)]
    pub config_files: Vec<PathBuf>,
    /// Every [`SecretFile`] that the config names.
    #[serde(skip)]
    pub secret_files: Vec<PathBuf>,
}

impl Settings {
    /// An empty list means no hook, so that a drop-in can take one away.
    pub fn hook(&self, command: Option<Command>) -> Option<Hook> {
        Some(Hook { command: command?.0?, timeout: self.hook_timeout.0 })
    }

    pub fn on_condition(&self) -> Option<Hook> {
        self.hook(self.on_condition.clone())
    }
}

/// Serves the Azure tokens to SDKs, as `IDENTITY_ENDPOINT=http://127.0.0.1:8169/token`.
#[serde_inline_default]
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct IdentityEndpoint {
    /// A loopback address and a port.
    #[serde_inline_default(Loopback((Ipv4Addr::LOCALHOST, 8169).into()))]
    pub listen: Loopback,
    /// A file that holds the clients' `IDENTITY_HEADER`.
    pub secret_file: SecretFile,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "SocketAddr")]
pub struct Loopback(pub SocketAddr);

impl TryFrom<SocketAddr> for Loopback {
    type Error = anyhow::Error;

    fn try_from(address: SocketAddr) -> anyhow::Result<Self> {
        ensure!(address.ip().is_loopback(), "must be a loopback address, since tokens travel unencrypted");
        Ok(Self(address))
    }
}

/// How to reach the API server. Only `[object]`, `[attachments]`, `nodes` and `report` use it.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Kubernetes {
    /// A kubeconfig with a client certificate or a token. The controller manager's has every right but those
    /// of `repair` and `report`. No `exec` plugin is run, and no proxy is used.
    pub kubeconfig: SecretFile,
    /// The name of this host's Node. The default is the name in the kubelet's certificate, or else the host name.
    pub node: Option<String>,
    /// Keeps the condition HostkeelProblem on this Node, and posts an Event for each change. A remediator
    /// that acts on that condition may replace the VM. While the API server is down, the newest 200 Events
    /// are kept in memory.
    #[serde(default)]
    pub report: bool,
    /// The kubeconfig for `report`. The kubelet's has the rights. The default is `kubeconfig`.
    pub report_kubeconfig: Option<SecretFile>,
}

/// Offers metrics to Prometheus.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Metrics {
    /// A file for node_exporter's textfile collector. Its directory must exist. It is rewritten on each
    /// change and every 30 s. It stays when the agent stops, and goes when a reload drops this key.
    pub textfile: Option<NewFile>,
    /// An address and a port that serves `/metrics`, such as `"127.0.0.1:9169"`. It has no TLS and no
    /// authentication.
    pub listen: Option<SocketAddr>,
}

/// Pings a dead man's switch, so that a dead VM pages too. The pings stop while the token tasks are stuck, and
/// while every `[notify]` refuses the page of a failure.
#[serde_inline_default]
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Heartbeat {
    /// The URL to GET.
    pub url: Option<SecretUrl>,
    /// A file that holds the URL, in place of `url`.
    pub url_file: Option<SecretFile>,
    /// A private CA of the server.
    pub ca: Option<FilePath>,
    /// The time between pings.
    #[serde_inline_default(Period(MINUTE))]
    pub every: Period,
}
