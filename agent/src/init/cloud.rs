//! The sections that depend on the cloud: tokens, backups, cloud routes and consumers.

use std::path::Path;

use super::draft::{Draft, Section, quoted};
use crate::init::node::{Azure, Cloud, Installer, Manager, Node, OpenStack, below};
use crate::remote::openstack::credentials;
use crate::token::config::Keystone;

const STORAGE: &str = "storage";
const OPENSTACK: &str = "openstack";

pub fn tokens(draft: &mut Draft, node: &Node, root: &Path) {
    match &node.cloud {
        Some(Cloud::Azure(azure)) => {
            let about = "A token for Blob storage, from this VM's managed identity.";
            draft.add(azure_token(azure, STORAGE, about, "https://storage.azure.com/"));
        }
        Some(Cloud::OpenStack(openstack)) => keystone_token(draft, openstack, root),
        None => draft.missing(
            "a cloud: no sign of Azure or OpenStack in DMI or in /etc/kubernetes, so no token is set up",
        ),
    }
}

fn azure_token(azure: &Azure, name: &str, about: &str, resource: &str) -> Section {
    let token = Section::new("token", name, about).text("issuer", "azure").text("resource", resource);
    let token = match azure.user_assigned_identity() {
        Some(id) if id.starts_with('/') => token.text("resource_id", id),
        Some(id) => token.text("client_id", id),
        None => token,
    };
    let doubt = "the cluster uses a service principal, so this VM may have no managed identity";
    token.off(azure.uses_service_principal().then_some(doubt))
}

fn keystone_token(draft: &mut Draft, openstack: &OpenStack, root: &Path) {
    let fault = |path: &Path| {
        let config = Keystone { credentials: Some(below(root, path)), ..Keystone::default() };
        credentials::load(&config).err().map(|error| error.to_string())
    };
    let tried = openstack.credentials.iter().map(|path| (path.as_path(), fault(path)));
    let (path, fault) = tried.min_by_key(|(_, fault)| fault.is_some()).unwrap_or_else(|| {
        draft.missing(
            "OpenStack credentials: no cloud.conf in /etc/kubernetes, and no clouds.yaml in /etc/openstack",
        );
        (Path::new("/etc/openstack/clouds.yaml"), Some("no credentials were found".into()))
    });
    let token = Section::new(
        "token",
        OPENSTACK,
        "A Keystone token. If the file does not name the cloud's private CA, add `ca`.",
    );
    draft.add(token.text("issuer", "keystone").path("credentials", Some(path)).off(fault));
}

fn managers(node: &Node) -> impl Iterator<Item = (&str, &Manager)> {
    node.etcds.iter().filter_map(|etcd| Some((etcd.name.as_str(), etcd.manager.as_ref()?)))
}

pub fn backups(draft: &mut Draft, node: &Node) {
    let stores: Vec<_> = managers(node)
        .filter_map(|(name, manager)| Some((name, manager.backup_store.as_ref()?, manager)))
        .collect();
    if stores.is_empty() {
        draft
            .missing("a backup store: only etcd-manager's manifests name one; add a [backup.NAME] for yours");
    }
    for (name, store, manager) in stores {
        let backup = Section::new("backup", name, "A backup counts once its _etcd_backup.meta is written.");
        // A query would be a SAS, which is a secret.
        let store = store.split('?').next().unwrap_or_default().trim_end_matches('/');
        let backup = match store.split_once("://") {
            Some(("azureblob", path)) => blob_backup(backup, path, manager, node),
            Some(("swift", _)) => backup.text("url", format_args!("{store}/")).text("token", OPENSTACK),
            Some(("file", _)) => backup.text("url", format_args!("{store}/")),
            other => {
                let scheme = other.unwrap_or_default().0;
                draft.missing(format!(
                    "a backup store for {name} that hostkeel can list: it has no client for {scheme}://"
                ));
                continue;
            }
        };
        draft.add(backup.text("match", "*/_etcd_backup.meta"));
    }
}

/// etcd-manager is given the account in its environment, and a URL that begins with the container.
fn blob_backup(backup: Section, path: &str, manager: &Manager, node: &Node) -> Section {
    let sovereign = match &node.cloud {
        Some(Cloud::Azure(azure)) => azure.sovereign(),
        _ => None,
    };
    let domain = sovereign.map_or("core.windows.net", |(domain, _)| domain);
    let account =
        manager.storage_account.as_deref().filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric()));
    let path = path.replace('%', "%25").replace('#', "%23");
    let doubt = "etcd-manager's manifest has no AZURE_STORAGE_ACCOUNT; fill in ACCOUNT, which may be the first step of the path";
    backup
        .text("url", format_args!("https://{}.blob.{domain}/{path}/", account.unwrap_or("ACCOUNT")))
        .text("token", STORAGE)
        .off(account.is_none().then_some(doubt))
}

pub fn routes(draft: &mut Draft, node: &Node) {
    let (token, key, place, arm_url) = match &node.cloud {
        _ if node.pod_cidrs.is_empty() => return,
        Some(Cloud::Azure(azure)) => {
            let Some(table) = azure.route_table() else {
                return draft
                    .missing("Azure's route table: no azure.json names one; [cloud_routes.NAME] needs it");
            };
            let arm_url = azure.sovereign().map(|(_, url)| url);
            let resource = arm_url.unwrap_or("https://management.azure.com/");
            draft.add(azure_token(azure, "arm", "A token to read the route table with.", resource));
            ("arm", "route_table", table, arm_url)
        }
        Some(Cloud::OpenStack(OpenStack { router: Some(router), .. })) => {
            (OPENSTACK, "router", router.clone(), None)
        }
        Some(Cloud::OpenStack(_)) => {
            return draft
                .missing("Neutron's router: no cloud.conf has a router-id; [cloud_routes.NAME] needs it");
        }
        None => return,
    };
    for (name, cidr) in &node.pod_cidrs {
        let routes = Section::new(
            "cloud_routes",
            name,
            "Routes to deleted VMs. Only `routes prune --apply` deletes one.",
        );
        let routes = routes.text("token", token).text("within", cidr).text(key, &place);
        draft.add(arm_url.into_iter().fold(routes, |routes, url| routes.text("arm_url", url)));
    }
}

pub fn consumers(draft: &mut Draft, node: &Node) {
    match (node.installer, &node.cloud) {
        (Some(Installer::Kops), Some(Cloud::Azure(_))) => azure_consumers(draft, node),
        (Some(Installer::Kops), Some(Cloud::OpenStack(_))) => {
            draft.paragraph("kops 1.19 and later needs no [consumer.NAME] on OpenStack: its etcd-manager logs in again by itself.");
        }
        _ => {}
    }
}

fn azure_consumers(draft: &mut Draft, node: &Node) {
    let about = "This program logs in once. hostkeel warns before its token ends; with `signal`, it restarts it in time.";
    let renews = managers(node).any(|(_, manager)| manager.renews_azure_token);
    let off = renews.then_some("the programs of kops 1.31 and later, as here, renew their own tokens");
    let consumer = |name: &str| Section::new("consumer", name, about).text("token", STORAGE).off(off);
    for (name, manager) in managers(node) {
        let argument = quoted(format_args!("--cluster-name={}", manager.cluster_name));
        let consumer =
            consumer(&format!("etcd-{name}")).line(format_args!("process = [\"etcd-manager\", {argument}]"));
        draft.add(consumer.text("etcd_lock", name).text("kops_backup", name).line("# signal = \"TERM\""));
    }
    draft
        .add(consumer("kops-controller").line("process = [\"kops-controller\"]").line("# signal = \"TERM\""));
}
