//! The control plane's static pods, and the flags of their programs.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use serde::Deserialize;

use super::process::flag_value;
use crate::{input, yaml};

pub const MANIFESTS: &str = "/etc/kubernetes/manifests";
const PROGRAMS: [&str; 6] =
    ["etcd-manager", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"];

#[derive(Deserialize)]
struct Manifest {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    containers: Vec<Container>,
    volumes: Option<Vec<Volume>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    name: Option<String>,
    image: Option<String>,
    command: Option<Vec<String>>,
    args: Option<Vec<String>>,
    env: Option<Vec<Variable>>,
    volume_mounts: Option<Vec<VolumeMount>>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VolumeMount {
    name: String,
    mount_path: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: String,
    host_path: Option<HostPath>,
}

#[derive(Deserialize)]
struct HostPath {
    path: PathBuf,
}

pub struct Pod {
    pub program: &'static str,
    pub image: String,
    pub words: Vec<String>,
    env: Vec<Variable>,
    /// A path in the container, and the host's path behind it.
    mounts: Vec<(PathBuf, PathBuf)>,
}

/// The control plane's pods in `directory` that can be read, each with its file. It blocks.
pub fn read_all(directory: &str) -> impl Iterator<Item = (PathBuf, Pod)> + use<> {
    let files = std::fs::read_dir(directory).into_iter().flatten().flatten();
    // The kubelet passes over hidden files too.
    let visible = files.filter(|file| !file.file_name().as_encoded_bytes().starts_with(b"."));
    visible.filter_map(|file| Some((file.path(), Pod::parse(&input::read_text(&file.path()).ok()?).ok()??)))
}

impl Pod {
    /// `None` for a pod that is not of the control plane.
    pub fn parse(text: &str) -> anyhow::Result<Option<Self>> {
        // The parser's own error could quote a password.
        yaml::parse_as(text).map(Self::of).map_err(|_| anyhow!("cannot be read as a pod's manifest"))
    }

    fn of(Manifest { spec }: Manifest) -> Option<Self> {
        let volumes = spec.volumes.unwrap_or_default();
        let on_host = |mount: VolumeMount| {
            let volume = volumes.iter().find(|volume| volume.name == mount.name)?;
            Some((mount.mount_path, volume.host_path.as_ref()?.path.clone()))
        };
        spec.containers.into_iter().find_map(|container| {
            let words = words([container.command, container.args].into_iter().flatten().flatten().collect());
            // The program may follow a wrapper, or be left to the image's entry point.
            let names = words.iter().chain(&container.name);
            let program = names.filter(|word| !word.starts_with('-')).find_map(|word| {
                PROGRAMS.into_iter().find(|program| word.rsplit('/').next() == Some(program))
            })?;
            Some(Self {
                program,
                words,
                image: container.image.unwrap_or_default(),
                env: container.env.unwrap_or_default(),
                mounts: container.volume_mounts.into_iter().flatten().filter_map(on_host).collect(),
            })
        })
    }

    pub fn flag(&self, name: &str) -> Option<&str> {
        flag_value(&self.words, name)
    }

    /// The host's path for the file that a flag names.
    pub fn file(&self, flag: &str) -> Option<PathBuf> {
        self.flag(flag).map(|path| self.on_host(path.as_ref()))
    }

    /// The host's path for a path in the container.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        let mounts =
            self.mounts.iter().filter_map(|(inside, host)| Some((path.strip_prefix(inside).ok()?, host)));
        let nearest = mounts.min_by_key(|(rest, _)| rest.components().count());
        let path = nearest.map_or_else(|| Path::new("/").join(path), |(rest, host)| host.join(rest));
        path.components().collect()
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.env
            .iter()
            .find(|variable| variable.name == name)?
            .value
            .as_deref()
            .filter(|value| !value.is_empty())
    }
}

/// kops has long started its programs through `sh -c`, with all their flags in one string.
fn words(argv: Vec<String>) -> Vec<String> {
    match argv.as_slice() {
        [_, option, script, ..] if option == "-c" => {
            script.split_whitespace().map(|word| word.replace(['\'', '"'], "")).collect()
        }
        _ => argv,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(container: &str) -> Option<Pod> {
        let volumes = "[{name: a, hostPath: {path: /}}, {name: b, hostPath: {path: /data/etcd}}]";
        Pod::parse(&format!("spec: {{volumes: {volumes}, containers: [{container}]}}")).unwrap()
    }

    #[test]
    fn flags_are_found_however_the_program_is_started() {
        for container in [
            "{command: [etcd-manager, --name=old, --name=x, --names=y]}",
            "{command: [/go-runner], args: [--log-file=/var/log/etcd, /ko-app/etcd-manager, --name, x]}",
            "{command: [/bin/sh, -c, \"mkfifo p; exec /etcd-manager --name='x' > p\"]}",
            "{name: etcd-manager, command: null, args: [--name=x], env: [{name: N, value: '7'}]}",
        ] {
            let pod = pod(container).unwrap();
            assert_eq!((pod.program, pod.flag("name")), ("etcd-manager", Some("x")), "{container}");
        }
        assert!(pod("{name: healthcheck, command: [/kube-apiserver-healthcheck]}").is_none());
    }

    #[test]
    fn a_path_in_the_container_is_traced_to_the_host() {
        let pod = pod("{command: [etcd, --a=/var/lib/etcd, --b=/var/lib/etcd/wal, --c=/var/x, --d=/srv], \
                       volumeMounts: [{name: a, mountPath: /var}, {name: b, mountPath: /var/lib/etcd}]}");
        let found =
            ["a", "b", "c", "d"].map(|flag| pod.as_ref().unwrap().file(flag).unwrap().into_os_string());
        assert_eq!(found, ["/data/etcd", "/data/etcd/wal", "/x", "/srv"]);
    }
}
