//! Tokens.

use std::path::Path;

use crate::node::facts::{Azure, Cloud, Node, OpenStack};
use crate::node::{Layout, Role, Section};
use crate::remote::azure::cloud::PUBLIC;
use crate::remote::openstack::credentials;
use crate::token::config::Keystone;

pub const STORAGE: &str = "storage";
pub const ARM: &str = "arm";
pub const OPENSTACK: &str = "openstack";

/// The cloud controller's own credential always gets a token, since its expiry takes the cluster down.
pub fn tokens(layout: &mut Layout, node: &Node) {
    match &node.cloud {
        Some(Cloud::Azure(azure)) => {
            let storage = azure_token(node, azure, STORAGE, "A token for Blob storage.");
            layout.add(storage.only_for_others(true));
            if azure.service_principal().is_some() {
                layout.add(azure_token(
                    node,
                    azure,
                    ARM,
                    "The cloud controller's login, which must not expire.",
                ));
            }
        }
        Some(Cloud::OpenStack(openstack)) => keystone_token(layout, node, openstack),
        None => layout.missing(
            "a cloud: no sign of Azure or OpenStack in DMI or in /etc/kubernetes, so no token is set up",
        ),
    }
}

pub fn azure_token(node: &Node, azure: &Azure, name: &str, about: &str) -> Section {
    let resource = if name == STORAGE { "https://storage.azure.com/" } else { azure.resource_manager() };
    let token = token(name, about, "azure").text("resource", resource);
    let no_proof = "the cloud config has a client id and no secret, as with workload identity, where only the cloud \
                    controller's pod can log in; give this section a managed identity or a credential of its own";
    let token = match (azure.service_principal(), azure.user_assigned_identity()) {
        (Some(file), _) => token
            .path("credentials", Some(file))
            .option("For a warning before a client secret ends; the application needs Application.Read.All:")
            .option("ask_graph = true")
            .off((!azure.has_proof(&node.files)).then_some(no_proof)),
        (None, Some(id)) if id.starts_with('/') => token.text("resource_id", id),
        (None, id) => token.optional("client_id", id),
    };
    let on_stack = "this is Azure Stack, and no file here gives its login address or its audiences; set `authority` \
                    and `resource` as Resource Manager's /metadata/endpoints gives them";
    token.off(azure.is_azure_stack().then_some(on_stack))
}

fn token(name: &str, about: &str, issuer: &str) -> Section {
    Section::new("token", name, about).text("issuer", issuer).role(Role::ForOperator)
}

fn keystone_token(layout: &mut Layout, node: &Node, openstack: &OpenStack) {
    let fault = |path: &Path| {
        let config = Keystone { credentials: Some(node.files.locate(path)), ..Keystone::default() };
        credentials::load(&config).err().map(|error| error.to_string())
    };
    let tried = openstack.credentials.iter().map(|path| (path.as_path(), fault(path)));
    let (path, fault) = tried.min_by_key(|(_, fault)| fault.is_some()).unwrap_or_else(|| {
        layout.missing(
            "OpenStack credentials: no cloud.conf in /etc/kubernetes, and no clouds.yaml in /etc/openstack",
        );
        (Path::new("/etc/openstack/clouds.yaml"), Some("no credentials were found".into()))
    });
    let about = "A Keystone token. If the file does not name the cloud's private CA, add `ca`.";
    // A clouds.yaml in the usual places may be an operator's own.
    let is_the_clusters = !["/etc/openstack", "/root"].iter().any(|directory| path.starts_with(directory));
    let token = token(OPENSTACK, about, "keystone").only_for_others(!is_the_clusters);
    layout.add(token.path("credentials", Some(path)).off(fault));
}

pub fn storage_domain(node: &Node) -> &'static str {
    match &node.cloud {
        Some(Cloud::Azure(azure)) => azure.storage_domain(),
        Some(Cloud::OpenStack(_)) | None => PUBLIC.storage_domain,
    }
}
