//! One file or folder for each installer: how to know it, and which sections its nodes get.

mod kops;
mod kubeadm;
mod kubespray;
mod none;
mod rke2;

use super::draft::Draft;
use super::node::{Files, Node, Pods};
use crate::host::static_pod::MANIFESTS;

pub enum Installer {
    Kops,
    Kubeadm,
    Kubespray,
    /// Or k3s, on which it is built.
    Rke2(rke2::Server),
    None,
}

impl Installer {
    /// Also gives the static pods, whose place depends on the installer.
    pub fn find(files: &Files) -> (Self, Pods) {
        let pods = Pods::read(files, MANIFESTS.as_ref());
        // kubespray runs kubeadm, so it comes before it.
        let installer = if kops::is_here(files, &pods) {
            Self::Kops
        } else if kubespray::is_here(files, &pods) {
            Self::Kubespray
        } else if kubeadm::is_here(files, &pods) {
            Self::Kubeadm
        } else if let Some(server) = rke2::Server::find(files) {
            let pods = Pods::read(files, &server.manifests());
            return (Self::Rke2(server), pods);
        } else {
            Self::None
        };
        (installer, pods)
    }

    pub fn describe(&self) -> &'static str {
        match self {
            Self::Kops => "a kops node",
            Self::Kubeadm => "a kubeadm node",
            Self::Kubespray => "a kubespray node",
            Self::Rke2(server) => server.describe(),
            Self::None => "a host with no Kubernetes control plane",
        }
    }

    pub fn write(&self, draft: &mut Draft, node: &Node) {
        match self {
            Self::Kops => kops::write(draft, node),
            Self::Kubeadm => kubeadm::write(draft, node),
            Self::Kubespray => kubespray::write(draft, node),
            Self::Rke2(server) => server.write(draft, node),
            Self::None => none::write(draft, node),
        }
    }
}
