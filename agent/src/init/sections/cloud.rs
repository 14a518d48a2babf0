//! Tokens.

use std::path::Path;

use crate::init::draft::{Draft, Section};
use crate::init::node::{Azure, Cloud, Node, OpenStack};
use crate::remote::azure::cloud::PUBLIC;
use crate::remote::openstack::credentials;
use crate::token::config::Keystone;

pub const STORAGE: &str = "storage";
pub const ARM: &str = "arm";
pub const OPENSTACK: &str = "openstack";

/// The draft comments out those that no section uses.
pub fn tokens(draft: &mut Draft, node: &Node) {
    match &node.cloud {
        Some(Cloud::Azure(azure)) => {
            draft.add(azure_token(azure, STORAGE, "A token for Blob storage.", "https://storage.azure.com/"));
        }
        Some(Cloud::OpenStack(openstack)) => keystone_token(draft, node, openstack),
        None => draft.missing(
            "a cloud: no sign of Azure or OpenStack in DMI or in /etc/kubernetes, so no token is set up",
        ),
    }
}

pub fn azure_token(azure: &Azure, name: &str, about: &str, resource: &str) -> Section {
    let token = Section::new("token", name, about).text("issuer", "azure").text("resource", resource);
    let token = match (azure.service_principal(), azure.user_assigned_identity()) {
        (Some(file), _) => token
            .path("credentials", Some(file))
            .line("# For a warning before a client secret ends; the application needs Application.Read.All:")
            .line("# ask_graph = true"),
        (None, Some(id)) if id.starts_with('/') => token.text("resource_id", id),
        (None, id) => token.optional("client_id", id),
    };
    let on_stack = "this is Azure Stack, and no file here gives its login address or its audiences; set `authority` \
                    and `resource` as Resource Manager's /metadata/endpoints gives them";
    token.off(azure.is_azure_stack().then_some(on_stack))
}

fn keystone_token(draft: &mut Draft, node: &Node, openstack: &OpenStack) {
    let fault = |path: &Path| {
        let config = Keystone { credentials: Some(node.files.locate(path)), ..Keystone::default() };
        credentials::load(&config).err().map(|error| error.to_string())
    };
    let tried = openstack.credentials.iter().map(|path| (path.as_path(), fault(path)));
    let (path, fault) = tried.min_by_key(|(_, fault)| fault.is_some()).unwrap_or_else(|| {
        draft.missing(
            "OpenStack credentials: no cloud.conf in /etc/kubernetes, and no clouds.yaml in /etc/openstack",
        );
        (Path::new("/etc/openstack/clouds.yaml"), Some("no credentials were found".into()))
    });
    let about = "A Keystone token. If the file does not name the cloud's private CA, add `ca`.";
    let token = Section::new("token", OPENSTACK, about).text("issuer", "keystone");
    draft.add(token.path("credentials", Some(path)).off(fault));
}

pub fn storage_domain(node: &Node) -> &'static str {
    match &node.cloud {
        Some(Cloud::Azure(azure)) => azure.storage_domain(),
        Some(Cloud::OpenStack(_)) | None => PUBLIC.storage_domain,
    }
}
