//! What kind of node this is, going by local files alone. Every path is as the node itself sees it.

mod azure;
mod cloud;
mod etcd;
mod files;
mod pod;
mod volumes;

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use ipnet::IpNet;

pub use self::azure::Azure;
pub use self::cloud::{Cloud, OpenStack};
pub use self::etcd::{Etcd, Manager};
use self::files::Files;
pub use self::files::below;
use self::pod::{Pod, Pods};
pub use self::volumes::Volumes;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Installer {
    Kops,
    Kubeadm,
}

pub struct Node {
    pub cloud: Option<Cloud>,
    pub installer: Option<Installer>,
    pub volumes: Option<Volumes>,
    /// The main one first.
    pub etcds: Vec<Etcd>,
    pub api_server: Option<ApiServer>,
    /// One for each address family, with a name that tells them apart.
    pub pod_cidrs: Vec<(&'static str, IpNet)>,
    /// Files that are there and could not be used, each with its cause.
    pub problems: Vec<String>,
}

pub struct ApiServer {
    pub address: SocketAddr,
    /// Present if anyone may ask for `/readyz` at `address`, and this CA vouches for the answer.
    pub ca: Option<PathBuf>,
}

impl Node {
    /// Looks below `root`. It blocks, and sends nothing.
    pub fn survey(root: &Path) -> Self {
        let files = Files::new(root);
        let pods = Pods::read(&files);
        let installer = installer(&files, &pods);
        Self {
            cloud: Cloud::find(&files, &pods),
            installer,
            volumes: Volumes::find(&files, &pods, installer),
            etcds: Etcd::find(&files, &pods, installer),
            api_server: pods.first("kube-apiserver").and_then(ApiServer::of),
            pod_cidrs: pod_cidrs(&pods),
            problems: files.into_problems(),
        }
    }
}

fn installer(files: &Files, pods: &Pods) -> Option<Installer> {
    if pods.first("etcd-manager").is_some() || files.exists("/srv/kubernetes/kube-apiserver") {
        return Some(Installer::Kops);
    }
    let has_pods = pods.first("etcd").or(pods.first("kube-apiserver")).is_some();
    (has_pods || files.exists("/etc/kubernetes/pki/etcd")).then_some(Installer::Kubeadm)
}

fn pod_cidrs(pods: &Pods) -> Vec<(&'static str, IpNet)> {
    let programs = ["kube-controller-manager", "kube-proxy"];
    let list =
        programs.iter().find_map(|program| pods.first(program)?.flag("cluster-cidr")).unwrap_or_default();
    let cidrs = list.split(',').filter_map(|cidr| Some(cidr.trim().parse::<IpNet>().ok()?.trunc()));
    ["pods", "pods-2"].into_iter().zip(cidrs).collect()
}

impl ApiServer {
    fn of(pod: &Pod) -> Option<Self> {
        let port = pod.flag("secure-port").unwrap_or("6443").parse().ok()?;
        let address =
            |flag| pod.flag(flag)?.parse().ok().filter(|address: &IpAddr| !address.is_unspecified());
        let (advertised, bound) = (address("advertise-address"), address("bind-address"));
        let is_open =
            pod.flag("anonymous-auth") != Some("false") && bound.is_none_or(|_| bound == advertised);
        // kubeadm's certificate names the advertised address, and one CA signs it and the clients'.
        Some(match (advertised, pod.file("client-ca-file")) {
            (Some(address), ca @ Some(_)) if is_open => Self { address: (address, port).into(), ca },
            _ => Self { address: (bound.unwrap_or([127, 0, 0, 1].into()), port).into(), ca: None },
        })
    }
}
