//! The settings of a kubelet that runs as a service of its own.

use std::path::PathBuf;

use super::files::Files;
use super::unit::Unit;
use crate::host::static_pod::MANIFESTS;
use crate::yaml;

/// kubeadm's, and kops's.
const KUBECONFIGS: [&str; 2] = ["/etc/kubernetes/kubelet.conf", "/var/lib/kubelet/kubeconfig"];

/// kubeadm's, kops's and kubespray's.
const CONFIGS: [&str; 3] =
    ["/var/lib/kubelet/config.yaml", "/var/lib/kubelet/kubelet.conf", "/etc/kubernetes/kubelet-config.yaml"];

pub struct Kubelet {
    pub unit_file: Option<PathBuf>,
    /// `None` until the node has joined a cluster.
    pub kubeconfig: Option<PathBuf>,
    pub manifests: PathBuf,
    pub runtime_endpoint: Option<String>,
    /// `None` where the kubelet signs one for itself, which nobody checks.
    pub serving_certificate: Option<PathBuf>,
}

impl Kubelet {
    pub fn read(files: &Files) -> Self {
        let unit = Unit::read(files, "kubelet");
        let config = unit.flag("config").map(PathBuf::from).or_else(|| files.first_present(CONFIGS));
        let config = config
            .and_then(|path| yaml::parse(&files.text(&path)?).map_err(|why| files.problem(&path, why)).ok());
        let config = config.unwrap_or_default();
        let key =
            |key| config.entries().find(|(own, _)| *own == key)?.1.text().filter(|text| !text.is_empty());
        let setting = |flag, name| unit.flag(flag).or(key(name));

        let rotates = setting("rotate-server-certificates", "serverTLSBootstrap") == Some("true");
        let rotated = PathBuf::from(unit.flag("cert-dir").unwrap_or("/var/lib/kubelet/pki"))
            .join("kubelet-server-current.pem");
        let given = setting("tls-cert-file", "tlsCertFile").map(PathBuf::from);
        Self {
            kubeconfig: files.first_present(unit.flag("kubeconfig").into_iter().chain(KUBECONFIGS)),
            manifests: setting("pod-manifest-path", "staticPodPath").unwrap_or(MANIFESTS).into(),
            runtime_endpoint: setting("container-runtime-endpoint", "containerRuntimeEndpoint")
                .map(Into::into),
            serving_certificate: given.or(rotates.then_some(rotated)),
            unit_file: unit.file.clone(),
        }
    }
}
