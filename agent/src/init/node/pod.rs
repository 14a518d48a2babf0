//! The control plane's static pods, and the flags of their programs.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::files::Files;
use crate::yaml;

const MANIFESTS: &str = "/etc/kubernetes/manifests";
const PROGRAMS: [&str; 5] =
    ["etcd-manager", "etcd", "kube-apiserver", "kube-controller-manager", "kube-proxy"];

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

pub struct Pods(Vec<Pod>);

pub struct Pod {
    program: &'static str,
    pub image: String,
    words: Vec<String>,
    env: Vec<Variable>,
    /// A path in the container, and the host's path behind it.
    mounts: Vec<(PathBuf, PathBuf)>,
}

impl Pods {
    pub fn read(files: &Files) -> Self {
        let pods = files.names(MANIFESTS).into_iter().filter_map(|name| {
            let path = Path::new(MANIFESTS).join(name);
            let manifest = yaml::parse_as(&files.text(&path)?);
            Pod::of(manifest.map_err(|_| files.problem(&path, "cannot be read as a pod's manifest")).ok()?)
        });
        Self(pods.collect())
    }

    pub fn all(&self, program: &str) -> impl Iterator<Item = &Pod> {
        self.0.iter().filter(move |pod| pod.program == program)
    }

    pub fn first(&self, program: &str) -> Option<&Pod> {
        self.0.iter().find(|pod| pod.program == program)
    }
}

impl Pod {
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

    /// The last value given, as `--name=value` or `--name value`.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let value = self.words.iter().enumerate().rev().find_map(|(index, word)| {
            match word.strip_prefix("--")?.strip_prefix(name)? {
                "" => self.words.get(index + 1).map(String::as_str).filter(|next| !next.starts_with('-')),
                rest => rest.strip_prefix('='),
            }
        });
        value.filter(|value| !value.is_empty())
    }

    /// The host's path for the file that a flag names.
    pub fn file(&self, flag: &str) -> Option<PathBuf> {
        let path = Path::new(self.flag(flag)?);
        let mounts =
            self.mounts.iter().filter_map(|(inside, host)| Some((path.strip_prefix(inside).ok()?, host)));
        let nearest = mounts.min_by_key(|(rest, _)| rest.components().count());
        let path = nearest.map_or_else(|| Path::new("/").join(path), |(rest, host)| host.join(rest));
        Some(path.components().collect())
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
        Pod::of(yaml::parse_as(&format!("spec: {{volumes: {volumes}, containers: [{container}]}}")).unwrap())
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
