//! Routes to pods, in the kernel and in the cloud.

use ipnet::IpNet;

use super::cloud::{ARM, OPENSTACK, azure_token};
use crate::node::facts::{Cloud, Node, OpenStack};
use crate::node::{Layout, Section};

/// The programs that are told the pod CIDR.
const PROGRAMS: [&str; 2] = ["kube-controller-manager", "kube-proxy"];

/// `usual` is the installer's own setting, for a node whose manifests name no pod CIDR.
pub fn pod_routes(layout: &mut Layout, node: &Node, usual: &str) {
    let list =
        PROGRAMS.iter().find_map(|program| node.pods.first(program)?.flag("cluster-cidr")).unwrap_or(usual);
    let cidrs = list.split(',').filter_map(|cidr| Some(cidr.trim().parse::<IpNet>().ok()?.trunc()));
    // There is one for each address family.
    let cidrs: Vec<_> = ["pods", "pods-2"].into_iter().zip(cidrs).collect();
    if cidrs.is_empty() {
        return layout.missing("the pod CIDR: no manifest has --cluster-cidr");
    }
    for (name, cidr) in &cidrs {
        let about = "Routes to pods need a next hop that answers. A dead worker does not fail this node.";
        let route = Section::new("route", name, about).text("within", cidr).warn_only();
        layout.add(route.found_in(node.pods.files_of(&PROGRAMS)));
    }
    cloud_routes(layout, node, &cidrs);
}

fn cloud_routes(layout: &mut Layout, node: &Node, cidrs: &[(&str, IpNet)]) {
    let (token, key, place, arm_url, file) = match &node.cloud {
        Some(Cloud::Azure(azure)) => {
            let Some(table) = azure.route_table() else {
                return layout
                    .missing("Azure's route table: no azure.json names one; [cloud_routes.NAME] needs it");
            };
            if azure.service_principal().is_none() {
                let token = azure_token(node, azure, ARM, "A token to read the route table with.");
                layout.add(token.only_for_others(true));
            }
            (
                ARM,
                "route_table",
                table,
                (!azure.is_public()).then_some(azure.resource_manager()),
                azure.file(),
            )
        }
        Some(Cloud::OpenStack(OpenStack { router: Some((router, file)), .. })) => {
            (OPENSTACK, "router", router.clone(), None, file.as_path())
        }
        Some(Cloud::OpenStack(_)) => {
            return layout
                .missing("Neutron's router: no cloud.conf has a router-id; [cloud_routes.NAME] needs it");
        }
        None => return,
    };
    for (name, cidr) in cidrs {
        let about = "Routes to deleted VMs. Only `routes prune --apply` deletes one.";
        let routes = Section::new("cloud_routes", name, about).text("token", token).text("within", cidr);
        let routes = routes.found_in(node.pods.files_of(&PROGRAMS)).found_in([file]);
        layout.add(routes.text(key, &place).optional("arm_url", arm_url).warn_only());
    }
}
