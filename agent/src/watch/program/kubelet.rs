//! Finds the kubelet's settings and its container runtime, whether or not they run.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use url::Url;

use crate::host::blocking::unblock_alone;
use crate::host::process::flag_value;
use crate::host::shared::{SAME_ROUND, Shared};
use crate::host::systemd;
use crate::remote::cri::{self, Container};
use crate::remote::kubernetes::node_name::KUBELET_KUBECONFIGS;
use crate::{input, yaml};

pub const UNIT: &str = "kubelet.service";

const MAX_AGE: Duration = Duration::from_secs(25);

/// Where no flag names one. RKE2 and k3s start their kubelet themselves.
const SOCKETS: [&str; 3] =
    ["/run/k3s/containerd/containerd.sock", "/run/crio/crio.sock", "/run/containerd/containerd.sock"];

pub struct Kubelet {
    /// Absent until the node has joined a cluster.
    pub kubeconfig: Option<PathBuf>,
    /// The runtime's CRI socket.
    pub socket: Option<PathBuf>,
    /// Absent if it is turned off.
    pub healthz: Option<Url>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    container_runtime_endpoint: Option<String>,
    healthz_bind_address: Option<String>,
    healthz_port: Option<String>,
}

impl Kubelet {
    pub async fn find() -> Arc<Self> {
        static FOUND: Shared<Arc<Kubelet>> = Shared::new();
        let find = async {
            let unit = systemd::unit(UNIT).await.unwrap_or_default();
            Arc::new(
                unblock_alone("the kubelet's settings".into(), move || Self::of(&unit.command_line())).await,
            )
        };
        FOUND.get(|found, age| age < if found.socket.is_some() { MAX_AGE } else { SAME_ROUND }, find).await
    }

    /// It blocks.
    fn of(words: &[String]) -> Self {
        let text = flag_value(words, "config").and_then(|path| input::read_text(path.as_ref()).ok());
        let file: Settings = text.and_then(|text| yaml::parse_as(&text).ok()).unwrap_or_default();
        let setting = |flag, in_file: Option<String>| {
            flag_value(words, flag).map(String::from).or(in_file).filter(|value| !value.is_empty())
        };
        let present = |paths: &[&str]| paths.iter().map(PathBuf::from).find(|path| path.exists());
        let endpoint = setting("container-runtime-endpoint", file.container_runtime_endpoint);
        let port = setting("healthz-port", file.healthz_port).unwrap_or("10248".into());
        let address =
            setting("healthz-bind-address", file.healthz_bind_address).and_then(|text| text.parse().ok());
        let address = address.filter(|address: &std::net::IpAddr| !address.is_unspecified());
        let healthz = port.parse().ok().filter(|&port| port != 0).and_then(|port| {
            let address = std::net::SocketAddr::new(address.unwrap_or([127, 0, 0, 1].into()), port);
            format!("http://{address}/healthz").parse().ok()
        });
        Self {
            kubeconfig: flag_value(words, "kubeconfig")
                .map_or_else(|| present(&KUBELET_KUBECONFIGS), |path| present(&[path])),
            socket: endpoint
                .map(|url| url.trim_start_matches("unix://").into())
                .or_else(|| present(&SOCKETS)),
            healthz,
        }
    }
}

/// One listing serves all sections of a round.
pub async fn containers(socket: &Path, namespace: &str) -> Result<Arc<[Container]>, String> {
    type Listing = (String, Result<Arc<[Container]>, String>);
    static LISTING: Shared<Listing> = Shared::new();
    let list = async { (namespace.into(), cri::containers(socket, namespace).await.map(Arc::from)) };
    LISTING.get(|(listed, _), age| listed == namespace && age < SAME_ROUND, list).await.1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_wins_over_the_config_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            "containerRuntimeEndpoint: unix:///a.sock\nhealthzPort: 1\nhealthzBindAddress: '::1'",
        )
        .unwrap();
        let of = |flags: &str| {
            let line = format!("kubelet --config {} {flags}", file.path().display());
            let kubelet = Kubelet::of(&Vec::from_iter(line.split(' ').map(String::from)));
            (kubelet.socket.unwrap(), kubelet.healthz.map(String::from))
        };
        assert_eq!(of(""), ("/a.sock".into(), Some("http://[::1]:1/healthz".into())));
        assert_eq!(of("--container-runtime-endpoint=/b.sock --healthz-port=0"), ("/b.sock".into(), None));
    }
}
