//! One file or folder for each installer: how to know it, and which sections its nodes get.

mod kops;
mod kubeadm;
mod kubespray;
mod none;
mod rke2;

use super::Layout;
use super::facts::{Files, Kubelet, Node, Pods};
use super::sections::{cluster, programs};

pub enum Installer {
    Kops,
    Kubeadm,
    Kubespray,
    /// Or k3s, on which it is built.
    Rke2(Box<rke2::Server>),
    None,
}

impl Installer {
    /// Also gives the static pods, whose place depends on the installer.
    pub fn find(files: &Files, kubelet: &Kubelet) -> (Self, Pods) {
        let pods = Pods::read(files, &kubelet.manifests);
        // kubespray runs kubeadm, so it comes before it.
        let installer = if kops::is_here(files, &pods) {
            Self::Kops
        } else if kubespray::is_here(files, &pods) {
            Self::Kubespray
        } else if kubeadm::is_here(files, &pods) {
            Self::Kubeadm
        } else if let Some(server) = rke2::Server::find(files) {
            let pods = Pods::read(files, &server.manifests());
            return (Self::Rke2(server.into()), pods);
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

    pub fn write(&self, layout: &mut Layout, node: &Node) {
        match self {
            Self::Kops => kops::write(layout, node),
            Self::Kubeadm => kubeadm::write(layout, node),
            Self::Kubespray => kubespray::write(layout, node),
            Self::Rke2(server) => return server.write(layout, node),
            Self::None => none::write(layout, node),
        }
        cluster::load_balancer(layout, node, node.kubelet.kubeconfig.as_deref());
        programs::kubelet(layout, node);
    }
}
