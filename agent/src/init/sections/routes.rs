//! Routes to pods, in the kernel and in the cloud.

use ipnet::IpNet;

use super::cloud::{ARM, OPENSTACK, azure_token};
use crate::init::draft::{Draft, Section};
use crate::init::node::{Cloud, Node, OpenStack};

/// `usual` is the installer's own setting, for a node whose manifests name no pod CIDR.
pub fn pod_routes(draft: &mut Draft, node: &Node, usual: &str) {
    let programs = ["kube-controller-manager", "kube-proxy"];
    let list =
        programs.iter().find_map(|program| node.pods.first(program)?.flag("cluster-cidr")).unwrap_or(usual);
    let cidrs = list.split(',').filter_map(|cidr| Some(cidr.trim().parse::<IpNet>().ok()?.trunc()));
    // There is one for each address family.
    let cidrs: Vec<_> = ["pods", "pods-2"].into_iter().zip(cidrs).collect();
    if cidrs.is_empty() {
        return draft.missing("the pod CIDR: no manifest has --cluster-cidr");
    }
    for (name, cidr) in &cidrs {
        let about = "Routes to pods need a next hop that answers. A dead worker does not fail this node.";
        draft.add(Section::new("route", name, about).text("within", cidr).warn_only());
    }
    cloud_routes(draft, node, &cidrs);
}

fn cloud_routes(draft: &mut Draft, node: &Node, cidrs: &[(&str, IpNet)]) {
    let (token, key, place, arm_url) = match &node.cloud {
        Some(Cloud::Azure(azure)) => {
            let Some(table) = azure.route_table() else {
                return draft
                    .missing("Azure's route table: no azure.json names one; [cloud_routes.NAME] needs it");
            };
            let url = azure.resource_manager();
            draft.add(azure_token(azure, ARM, "A token to read the route table with.", url));
            (ARM, "route_table", table, (!azure.is_public()).then_some(url))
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
    for (name, cidr) in cidrs {
        let about = "Routes to deleted VMs. Only `routes prune --apply` deletes one.";
        let routes = Section::new("cloud_routes", name, about).text("token", token).text("within", cidr);
        draft.add(routes.text(key, &place).optional("arm_url", arm_url).warn_only());
    }
}
