//! etcd-manager's backup stores.

use super::Manager;
use crate::duration;
use crate::node::facts::Node;
use crate::node::sections::backup::{verified, with_scheme};
use crate::node::sections::cloud::{OPENSTACK, STORAGE, storage_domain};
use crate::node::{Layout, Role, Section};

/// The environment of kops's own set-up program, which reads the same store.
const KOPS_VARIABLES: &str = "/etc/sysconfig/kops-configuration";

pub fn write(layout: &mut Layout, node: &Node, managers: &[Manager]) {
    if managers.is_empty() {
        layout.missing("a backup store: etcd-manager has no manifest here; add a [backup.NAME] for yours");
    }
    for manager in managers {
        let Some(store) = manager.pod.flag("backup-store") else { continue };
        let backup =
            Section::new("backup", manager.name, "A backup counts once its _etcd_backup.meta is written.");
        // A query would be a SAS, which is a secret.
        let store = store.split('?').next().unwrap_or_default().trim_end_matches('/');
        let backup = match store.split_once("://").unwrap_or_default() {
            ("azureblob", path) => blob(backup, path, manager, node),
            ("swift", _) => backup.text("url", format_args!("{store}/")).text("token", OPENSTACK),
            ("s3", _) => bucket(backup.text("url", format_args!("{store}/")), manager, node),
            ("file", path) => {
                backup.text("url", format_args!("file://{}/", manager.pod.on_host(path.as_ref()).display()))
            }
            (scheme, _) => {
                let name = manager.name;
                layout.missing(format!(
                    "a backup store for {name} that hostkeel can list: it has no client for {scheme}://"
                ));
                continue;
            }
        };
        // The default allows for three of etcd-manager's usual 15 minutes.
        let interval = manager.pod.flag("backup-interval").and_then(|text| duration::parse(text).ok());
        let max_age = interval.map(|interval| format!("{}m", (3 * interval.as_secs()).div_ceil(60)));
        let backup = backup.text("match", "*/_etcd_backup.meta").optional("max_age", max_age);
        layout.add(verified(backup.found_in([manager.file]), layout, manager.name));
    }
}

/// etcd-manager is given the account in its environment, and a URL that begins with the container.
fn blob(backup: Section, path: &str, manager: &Manager, node: &Node) -> Section {
    let account = manager.pod.variable("AZURE_STORAGE_ACCOUNT");
    let account = account.filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric()));
    let path = path.replace('%', "%25").replace('#', "%23");
    let no_account = "etcd-manager's manifest has no AZURE_STORAGE_ACCOUNT; fill in ACCOUNT, which may be the first step of the path";
    backup
        .text(
            "url",
            format_args!("https://{}.blob.{}/{path}/", account.unwrap_or("ACCOUNT"), storage_domain(node)),
        )
        .text("token", STORAGE)
        .off(account.is_none().then_some(no_account))
}

fn bucket(backup: Section, manager: &Manager, node: &Node) -> Section {
    let has_key = node.files.text(KOPS_VARIABLES).is_some_and(|text| text.contains("S3_ACCESS_KEY_ID="));
    let endpoint = manager.pod.variable("S3_ENDPOINT").filter(|url| !url.contains('@'));
    backup
        .role(Role::ForOperator)
        .optional("endpoint", endpoint.map(with_scheme))
        .optional("region", manager.pod.variable("S3_REGION"))
        .text("credentials", if has_key { KOPS_VARIABLES } else { "/etc/hostkeel/aws-credentials" })
        .off((!has_key).then_some("no file here has the bucket's access key; write the `credentials` file"))
}
