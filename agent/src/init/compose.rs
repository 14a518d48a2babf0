//! Turns what was found on a node into the text of its config.

use std::path::Path;

use super::cloud;
use super::draft::{Draft, Section};
use crate::init::node::{ApiServer, Cloud, Installer, Node, Volumes};
use crate::watch::Config;

/// A section that `existing` has too is left commented out.
pub fn compose(root: &Path, existing: Option<&Config>) -> String {
    let (node, mut draft) = (Node::survey(root), Draft::new(existing));
    draft.comment(&format!("Made by `hostkeel init` for {}.", describe(&node)));
    draft.comment("It restarts nothing. This host's own disks and routes are watched without any section.");
    node.problems.iter().for_each(|problem| draft.comment(&format!("Could not use {problem}")));
    if node.installer == Some(Installer::Kops) {
        draft.startup_grace("kops mounts etcd's volumes minutes after boot.");
    }
    cloud::tokens(&mut draft, &node, root);
    volumes(&mut draft, &node);
    etcds(&mut draft, &node);
    cloud::backups(&mut draft, &node);
    api_server(&mut draft, &node);
    pod_routes(&mut draft, &node);
    cloud::routes(&mut draft, &node);
    cloud::consumers(&mut draft, &node);
    if node.installer.is_none() {
        examples(&mut draft);
    }
    draft.finish()
}

fn describe(node: &Node) -> String {
    let kind = match node.installer {
        Some(Installer::Kops) => "a kops node",
        Some(Installer::Kubeadm) => "a kubeadm node",
        None => "a host with no Kubernetes control plane",
    };
    let place = match node.cloud {
        Some(Cloud::Azure(_)) => " on Azure",
        Some(Cloud::OpenStack(_)) => " on OpenStack",
        None => "",
    };
    [kind, place].concat()
}

fn volumes(draft: &mut Draft, node: &Node) {
    let mount = |about| Section::new("mount", "etcd", about);
    match &node.volumes {
        Some(Volumes::Kops { directory, count }) => draft.add(
            mount("One volume for each etcd.")
                .text("path", format_args!("{directory}/master-*"))
                .line(format_args!("count = {count}")),
        ),
        Some(Volumes::DataDirectory { path, dedicated }) => draft.add(
            mount(if *dedicated { "etcd's own disk." } else { "etcd's data, in a plain directory." })
                .text("path", glob::Pattern::escape(&path.to_string_lossy()))
                .line(format_args!("dedicated = {dedicated}")),
        ),
        None => draft.missing("etcd's data: no /mnt/master-* and no /var/lib/etcd"),
    }
}

fn etcds(draft: &mut Draft, node: &Node) {
    for etcd in &node.etcds {
        let section = Section::new("etcd", &etcd.name, "etcd's health, and whose data it holds.")
            .text("url", &etcd.url)
            .path("ca", etcd.tls.ca.as_deref())
            .path("cert", etcd.tls.cert.as_deref())
            .path("key", etcd.tls.key.as_deref())
            .path("encryption_config", etcd.encryption_config.as_deref());
        // kops gives any other, such as Cilium's, a CA of its own.
        let is_foreign = etcd.tls.ca.is_some() && !["main", "events"].contains(&etcd.name.as_str());
        let section = section
            .off(is_foreign.then_some("the API server's certificates are not this etcd's; fill in its own"));
        draft.add(match etcd.manager {
            Some(_) => section
                .line("# Only etcd's container resolves the members' names, so a restart needs their addresses:")
                .line(r#"# peers = ["192.0.2.4", "192.0.2.5", "192.0.2.6"]"#),
            None => section,
        });
    }
    match node.etcds.first() {
        None => draft.missing("etcd and its certificates: no manifest for it in /etc/kubernetes/manifests"),
        Some(main) if main.encryption_config.is_none() => {
            draft.missing("an encryption config: the API server names none, so key names are not checked");
        }
        Some(_) => {}
    }
}

fn api_server(draft: &mut Draft, node: &Node) {
    let reach = Section::new("reach", "apiserver", "This node's API server.");
    match &node.api_server {
        Some(ApiServer { address, ca: Some(ca) }) => {
            draft.add(reach.text("url", format_args!("https://{address}/readyz")).path("ca", Some(ca)));
        }
        Some(ApiServer { address, ca: None }) => {
            draft.add(reach.text("url", format_args!("tcp://{address}")))
        }
        None => draft.missing("the API server: no manifest for it in /etc/kubernetes/manifests"),
    }
}

fn pod_routes(draft: &mut Draft, node: &Node) {
    if node.pod_cidrs.is_empty() {
        draft.missing("the pod CIDR: no manifest has --cluster-cidr");
    }
    for (name, cidr) in &node.pod_cidrs {
        draft.add(
            Section::new("route", name, "Routes to pods need a next hop that answers.").text("within", cidr),
        );
    }
}

/// A start for a host on which nothing says what matters.
fn examples(draft: &mut Draft) {
    for example in [
        Section::new("mount", "data", "A disk that must be mounted and writable.").text("path", "/srv/data"),
        Section::new("reach", "service", "An endpoint that must answer.").text("url", "tcp://127.0.0.1:443"),
        Section::new("backup", "local", "A directory that must keep getting new files.")
            .text("url", "file:///var/backups/")
            .text("max_age", "25h"),
    ] {
        draft.add(example.off(Some("it is only an example")));
    }
}
