//! The few fields that are read of PersistentVolumes and VolumeAttachments.

use serde::Deserialize;

use super::Resource;
use super::meta::Metadata;

pub const VOLUMES: Resource = Resource::core("persistentvolumes");
pub const ATTACHMENTS: Resource = Resource { api_version: "storage.k8s.io/v1", plural: "volumeattachments" };

pub const AZURE_DISK: &str = "disk.csi.azure.com";
pub const CINDER: &str = "cinder.csi.openstack.org";

#[derive(Deserialize)]
pub struct PersistentVolume {
    pub metadata: Metadata,
    pub spec: VolumeSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeSpec {
    #[serde(default)]
    access_modes: Vec<String>,
    csi: Option<Csi>,
    azure_disk: Option<InTree>,
    cinder: Option<InTree>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Csi {
    driver: String,
    volume_handle: String,
}

#[derive(Deserialize)]
struct InTree {
    #[serde(rename = "diskURI", alias = "volumeID")]
    handle: String,
}

impl VolumeSpec {
    /// The CSI driver and its name for the disk. An in-tree volume keeps its old form after migration.
    pub fn driver_and_handle(&self) -> Option<(&str, &str)> {
        match (&self.csi, &self.azure_disk, &self.cinder) {
            (Some(csi), ..) => Some((&csi.driver, &csi.volume_handle)),
            (None, Some(disk), _) => Some((AZURE_DISK, &disk.handle)),
            (None, None, Some(disk)) => Some((CINDER, &disk.handle)),
            (None, None, None) => None,
        }
    }

    pub fn is_for_one_node(&self) -> bool {
        !self.access_modes.is_empty()
            && self.access_modes.iter().all(|mode| mode.starts_with("ReadWriteOnce"))
    }
}

/// Reads an entry of a Node's `status.volumesAttached`, from before or after migration.
pub fn driver_and_handle(entry: &str) -> Option<(&str, &str)> {
    match entry.strip_prefix("kubernetes.io/")?.split_once('/')? {
        ("csi", rest) => rest.split_once('^'),
        ("azure-disk", handle) => Some((AZURE_DISK, handle)),
        ("cinder", handle) => Some((CINDER, handle)),
        _ => None,
    }
}

#[derive(Deserialize)]
pub struct VolumeAttachment {
    pub metadata: Metadata,
    pub spec: AttachmentSpec,
    #[serde(default)]
    pub status: AttachmentStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentSpec {
    pub node_name: String,
    pub source: Source,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub persistent_volume_name: Option<String>,
    /// For an in-tree volume that is written in a pod.
    pub inline_volume_spec: Option<VolumeSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentStatus {
    pub attached: bool,
    pub attachment_metadata: AttachmentMetadata,
    pub attach_error: Option<VolumeError>,
    pub detach_error: Option<VolumeError>,
}

#[derive(Default, Deserialize)]
pub struct AttachmentMetadata {
    #[serde(rename = "LUN")]
    pub lun: Option<String>,
}

#[derive(Deserialize)]
pub struct VolumeError {
    #[serde(default)]
    pub message: String,
}
