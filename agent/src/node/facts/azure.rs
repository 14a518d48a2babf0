//! What `azure.json` says about this node's cloud.

use std::path::{Path, PathBuf};

use super::files::Files;
use crate::remote::azure::{CloudConfig, cloud};

/// The default stands for a VM with no such file.
#[derive(Default)]
pub struct Azure {
    path: PathBuf,
    file: CloudConfig,
}

impl Azure {
    pub(super) fn parse(path: &Path, text: &str) -> anyhow::Result<Self> {
        Ok(Self { path: path.into(), file: CloudConfig::parse(text)? })
    }

    pub(super) fn names_a_subscription(&self) -> bool {
        self.file.text("subscriptionId").is_some()
    }

    /// The file's path, if the cluster logs in with a service principal.
    pub fn service_principal(&self) -> Option<&Path> {
        let has_application = self.file.text("aadClientId").is_some_and(|id| id != "msi");
        let is_managed = self.file.flag("useManagedIdentityExtension")
            && !self.file.flag("useFederatedWorkloadIdentityExtension");
        (has_application && !is_managed).then_some(&self.path)
    }

    /// Whether the service principal's secret, certificate or federated token is on this host. With workload
    /// identity, only the cloud controller's pod gets a token.
    pub fn has_proof(&self, files: &Files) -> bool {
        let token_file =
            self.file.text("aadFederatedTokenFile").map(|name| self.path.with_file_name("").join(name));
        let has_own =
            ["aadClientSecret", "aadClientCertPath"].iter().any(|key| self.file.text(key).is_some());
        (has_own && !self.file.flag("useFederatedWorkloadIdentityExtension"))
            || token_file.is_some_and(|path| files.exists(path))
    }

    pub fn file(&self) -> &Path {
        &self.path
    }

    /// A client id, or else a resource id.
    pub fn user_assigned_identity(&self) -> Option<&str> {
        self.file.text("userAssignedIdentityID")
    }

    pub fn route_table(&self) -> Option<String> {
        let either = |first, second| self.file.text(first).or(self.file.text(second));
        let subscription = either("networkResourceSubscriptionID", "subscriptionId")?;
        let group = either("routeTableResourceGroup", "resourceGroup")?;
        let name = self.file.text("routeTableName")?;
        Some(format!(
            "/subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Network/routeTables/{name}"
        ))
    }

    /// Azure Stack has addresses of its own, and azure.json gives only that of Resource Manager.
    pub fn is_azure_stack(&self) -> bool {
        self.file.cloud().is_none()
    }

    pub fn is_public(&self) -> bool {
        self.file.cloud() == Some(&cloud::PUBLIC)
    }

    pub fn resource_manager(&self) -> &str {
        let known = self.file.cloud().map(|cloud| cloud.resource_manager);
        known.or(self.file.text("resourceManagerEndpoint")).unwrap_or("https://management.REGION.DOMAIN/")
    }

    pub fn storage_domain(&self) -> &'static str {
        self.file.cloud().map_or("REGION.DOMAIN", |cloud| cloud.storage_domain)
    }
}
