//! The programs of old kops versions that log in once. etcd-manager's image tells the version.

use super::Manager;
use crate::init::draft::{Draft, Section, quoted};
use crate::init::node::{Azure, Cloud, Node};
use crate::init::sections::cloud::STORAGE;

/// The first image of kops 1.31, whose etcd-manager renews its Azure token.
const MANAGER_RENEWS_SINCE: u32 = 20241012;

/// The first image of kops 1.29, whose kops-controller does.
const CONTROLLER_RENEWS_SINCE: u32 = 20230925;

/// The day on which kops's Swift client learned to log in again. kops 1.19 was the first to ship it.
const SWIFT_RENEWS_SINCE: u32 = 20200829;

const SWIFT_FIX: &str = r#"This etcd-manager logs in to Swift once, so its backups stop when that token ends. It needs no restarts:
it logs in again by itself if its password is in a file. On each control-plane VM, write
/etc/kubernetes/etcd-manager-openstack.conf, with mode 0600:
    [Default]
    identity = https://KEYSTONE/v3
    user = USER
    password = PASSWORD
    domain_name = DOMAIN
    tenant_name = PROJECT
Then add this to manager.env of each etcd cluster in the cluster spec:
    - {name: OS_AUTH_URL, value: ""}
    - {name: OPENSTACK_CREDENTIAL_FILE, value: /rootfs/etc/kubernetes/etcd-manager-openstack.conf}"#;

pub fn write(draft: &mut Draft, node: &Node, managers: &[Manager]) {
    let Some(main) = managers.first() else { return };
    match &node.cloud {
        Some(Cloud::Azure(azure)) => azure_consumers(draft, azure, managers, main.build_date()),
        Some(Cloud::OpenStack(_)) => swift_advice(draft, main),
        None => {}
    }
}

fn swift_advice(draft: &mut Draft, main: &Manager) {
    let uses_a_file = main.pod.variable("OPENSTACK_CREDENTIAL_FILE").is_some()
        && main.pod.variable("OS_AUTH_URL").is_none();
    let uses_swift = main.pod.flag("backup-store").is_some_and(|store| store.starts_with("swift:"));
    if uses_swift && !uses_a_file && main.build_date().is_none_or(|date| date < SWIFT_RENEWS_SINCE) {
        draft.paragraph(SWIFT_FIX);
        if main.build_date().is_none() {
            draft.comment("A guess: its image has no date. From kops 1.19, none of this is needed.");
        }
    } else {
        draft.paragraph("This etcd-manager needs no [consumer.NAME]: it logs in again by itself.");
    }
}

fn azure_consumers(draft: &mut Draft, azure: &Azure, managers: &[Manager], date: Option<u32>) {
    if date.is_some_and(|date| date >= MANAGER_RENEWS_SINCE) {
        return draft.paragraph(
            "The programs of kops 1.31 and later need no [consumer.NAME]: they renew their own tokens.",
        );
    }
    let unknown =
        date.is_none().then_some("etcd-manager's image has no date, and only old kops versions need this");
    let arm = format!(
        "{}/metadata/endpoints?api-version=2019-05-01",
        azure.resource_manager().trim_end_matches('/')
    );
    let about = "A new etcd-manager lists its disks here before it starts etcd, so a restart waits for this.";
    draft.add(
        Section::new("reach", "arm", about).text("url", arm).text("every", "5m").warn_only().off(unknown),
    );

    let consumer = |name: &str, process: String| {
        let about = "This program logs in once. hostkeel warns before its token ends; with `signal`, it restarts it in time.";
        Section::new("consumer", name, about)
            .text("token", STORAGE)
            .line(format_args!("process = [{process}]"))
            .off(unknown)
    };
    for Manager { name, cluster_name, .. } in managers {
        let process = format!("\"etcd-manager\", {}", quoted(format_args!("--cluster-name={cluster_name}")));
        draft.add(
            consumer(&format!("etcd-{name}"), process)
                .text("etcd_lock", name)
                .text("kops_backup", name)
                .line(r#"requires = ["arm"]"#)
                .line(r#"# signal = "TERM""#)
                .line("# With fewer than three members, each restart is an outage of the API server, and needs:")
                .line("# allow_downtime = true"),
        );
    }
    if date.is_none_or(|date| date < CONTROLLER_RENEWS_SINCE) {
        draft.add(consumer("kops-controller", quoted("kops-controller")).line(r#"# signal = "TERM""#));
    }
}
