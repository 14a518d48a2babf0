//! The programs of old kops versions that log in once. etcd-manager's image tells the version.

use super::Manager;
use crate::node::facts::{Azure, Cloud, Node};
use crate::node::sections::cloud::STORAGE;
use crate::node::{Layout, Role, Section};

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

pub fn write(layout: &mut Layout, node: &Node, managers: &[Manager]) {
    let Some(main) = managers.first() else { return };
    match &node.cloud {
        Some(Cloud::Azure(azure)) => azure_consumers(layout, azure, managers, main.build_date()),
        Some(Cloud::OpenStack(_)) => swift_advice(layout, main),
        None => {}
    }
}

fn swift_advice(layout: &mut Layout, main: &Manager) {
    let uses_a_file = main.pod.variable("OPENSTACK_CREDENTIAL_FILE").is_some()
        && main.pod.variable("OS_AUTH_URL").is_none();
    let uses_swift = main.pod.flag("backup-store").is_some_and(|store| store.starts_with("swift:"));
    if uses_swift && !uses_a_file && main.build_date().is_none_or(|date| date < SWIFT_RENEWS_SINCE) {
        layout.advice.push(SWIFT_FIX);
        if main.build_date().is_none() {
            layout.advice.push("A guess: its image has no date. From kops 1.19, none of this is needed.");
        }
    } else {
        layout.advice.push("This etcd-manager needs no [consumer.NAME]: it logs in again by itself.");
    }
}

fn azure_consumers(layout: &mut Layout, azure: &Azure, managers: &[Manager], date: Option<u32>) {
    if date.is_some_and(|date| date >= MANAGER_RENEWS_SINCE) {
        return layout.advice.push(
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
    layout.add(
        Section::new("reach", "arm", about)
            .text("url", arm)
            .text("every", "5m")
            .warn_only()
            .role(Role::ForOperator)
            .off(unknown),
    );

    let consumer = |name: &str, process: &[&str]| {
        let about = "This program logs in once. hostkeel warns before its token ends; with `signal`, it restarts it in time.";
        Section::new("consumer", name, about)
            .text("token", STORAGE)
            .list("process", process)
            .role(Role::ForOperator)
            .off(unknown)
    };
    for Manager { name, cluster_name, .. } in managers {
        let flag = format!("--cluster-name={cluster_name}");
        layout.add(
            consumer(&format!("etcd-{name}"), &["etcd-manager", &flag])
                .text("etcd_lock", name)
                .text("kops_backup", name)
                .list("requires", ["arm"])
                .option(r#"signal = "TERM""#)
                .option(
                    "With fewer than three members, each restart is an outage of the API server, and needs:",
                )
                .option("allow_downtime = true"),
        );
    }
    if date.is_none_or(|date| date < CONTROLLER_RENEWS_SINCE) {
        layout.add(consumer("kops-controller", &["kops-controller"]).option(r#"signal = "TERM""#));
    }
}
