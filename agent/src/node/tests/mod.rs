//! From a node's files and a written config to the config in effect.

mod changes;
mod installers;
mod written;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;

use super::found::Found;
use super::{Effective, FoundSection, Layout, fit};
use crate::config::{Error, Fragments};

const MANIFESTS: &str = "/etc/kubernetes/manifests";

/// A node's files, and what an agent on it has found so far.
struct Node {
    root: TempDir,
    found: Found,
}

impl Node {
    fn empty() -> Self {
        Self { root: tempfile::tempdir().unwrap(), found: Found::default() }
    }

    fn kubeadm() -> Self {
        let node = Self::empty();
        node.pod("etcd", "--data-dir=/var/lib/etcd --listen-client-urls=https://127.0.0.1:2379");
        node.pod("kube-apiserver", API_SERVER);
        node.pod(
            "kube-controller-manager",
            "--kubeconfig=/etc/kubernetes/controller-manager.conf --cluster-cidr=10.244.0.0/16",
        );
        node
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(&path[1..])
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    fn remove(&self, path: &str) {
        fs::remove_file(self.path(path)).unwrap();
    }

    fn pod(&self, program: &str, flags: &str) {
        self.write(&format!("{MANIFESTS}/{program}.yaml"), manifest(program, flags));
    }

    fn try_config(&mut self, text: &str) -> Result<Effective, Error> {
        let written = Fragments::of_text(Path::new("/etc/h.toml"), text)?;
        let is_disabled = |section: &FoundSection| fit::is_disabled(&written.merged, section);
        // As after a restart of the agent.
        let stored: Vec<_> = serde_json::from_value(json!(self.found.sections)).unwrap();
        self.found = Found::new(&Layout::read(self.root.path()), &stored, is_disabled);
        Effective::checked(&written, &self.found)
    }

    #[track_caller]
    fn config(&mut self, text: &str) -> Effective {
        self.try_config(text).unwrap()
    }
}

const API_SERVER: &str = "--advertise-address=192.0.2.4 --etcd-servers=https://127.0.0.1:2379 \
                          --tls-cert-file=/pki/api.crt --client-ca-file=/etc/kubernetes/pki/ca.crt";

fn manifest(program: &str, flags: &str) -> String {
    let command = Vec::from_iter([program].into_iter().chain(flags.split_whitespace()));
    let command: String = command.iter().map(|word| format!("    - {word}\n")).collect();
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: {program}\nspec:\n  containers:\n  - command:\n{command}    \
         image: image\n    name: {program}\n"
    )
}

impl Effective {
    /// The names of the sections of one kind.
    fn names(&self, kind: &str) -> Vec<&str> {
        let subjects = self.config.sections.keys().filter(|subject| subject.kind() == kind);
        subjects.map(|subject| subject.name()).filter(|name| !["/", "kernel"].contains(name)).collect()
    }

    /// A found value that is in use, without quotes. Empty if there is none.
    fn found(&self, table: &str, key: &str) -> String {
        let section = self
            .found
            .iter()
            .find(|section| section.table().join(".") == table && section.value(key).is_some());
        section.map_or(String::new(), |section| section.value(key).unwrap().to_string().replace('"', ""))
    }

    fn warnings(&self) -> String {
        self.drift.iter().map(|fault| format!("{}\n", fault.message)).collect()
    }
}
