//! Joins the listings of attachments, volumes and Nodes. Only one small record for each attachment is kept.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use crate::host::disk::cloud::CloudDisk;
use crate::host::unblock;
use crate::remote::kubernetes::meta::Budget;
use crate::remote::kubernetes::node::{self, Node};
use crate::remote::kubernetes::storage::{
    self, ATTACHMENTS, AZURE_DISK, CINDER, PersistentVolume, VOLUMES, VolumeAttachment, VolumeSpec,
};
use crate::remote::{Error, quote};
use crate::watch::kubernetes::Cluster;

/// About 45,000 attachments.
const MAX_KEPT_MIB: usize = 12;

/// Of the further errors only the kind is kept, since one outage can give every attachment an error.
const MAX_ERROR_TEXTS: usize = 1000;

#[derive(Default)]
pub struct Attachment {
    pub name: Box<str>,
    pub node: Box<str>,
    /// The PersistentVolume's name, or for an inline volume its handle.
    pub volume: Box<str>,
    /// A hash of the driver and the handle, if they are known. An Azure handle is about 200 bytes.
    pub disk: Option<u64>,
    pub is_for_one_node: bool,
    pub is_attached: bool,
    /// Such as "cannot be attached: ...".
    pub error: Option<Box<str>>,
    pub node_exists: bool,
    pub is_in_node_status: bool,
    /// The disk that this host should have, and lacks.
    pub absent_disk: Option<Box<CloudDisk>>,
}

#[derive(Default)]
pub struct Seen {
    pub attachments: Vec<Attachment>,
    pub own_node: String,
    pub own_node_exists: bool,
    /// How many objects were read.
    pub objects: usize,
    /// The LUN and the disk of each attachment to this node, by the attachment's name.
    own: BTreeMap<Box<str>, (Option<u32>, Option<CloudDisk>)>,
    errors: usize,
}

/// The Nodes come after the attachments, so that a new attachment's Node is never missed.
pub async fn look(cluster: &Cluster) -> Result<Seen, Error> {
    let api = cluster.api().await?;
    let mut seen = Seen { own_node: cluster.own_node.find().await, ..Seen::default() };
    let mut budget = Budget::new("VolumeAttachments", MAX_KEPT_MIB);
    let mut objects = api.list(&ATTACHMENTS.all(), |found| budget.spend(seen.add(found))).await?;
    if seen.attachments.is_empty() {
        return Ok(seen);
    }
    seen.attachments.sort_unstable_by(|a, b| a.volume.cmp(&b.volume));
    let add_volume = |PersistentVolume { metadata, spec }| {
        for attachment in matching(&mut seen.attachments, |attachment| &attachment.volume, &metadata.name) {
            describe_volume(attachment, &spec, &mut seen.own);
        }
        Ok(())
    };
    objects += api.list(&VOLUMES.all(), add_volume).await?;
    seen.attachments.sort_unstable_by(|a, b| (&a.node, &a.name).cmp(&(&b.node, &b.name)));
    let add_node = |node: Node| {
        seen.own_node_exists |= node.metadata.name == seen.own_node;
        seen.add_node(&node);
        Ok(())
    };
    objects += node::list(&api, add_node).await?;
    seen.find_absent_disks().await;
    Ok(Seen { objects, ..seen })
}

impl Seen {
    /// Gives the number of bytes that it keeps.
    fn add(&mut self, VolumeAttachment { metadata, spec, status }: VolumeAttachment) -> usize {
        let failed = status.detach_error.map(|error| ("detached", error));
        let error = failed.or(status.attach_error.map(|error| ("attached", error))).map(|(verb, error)| {
            self.errors += 1;
            match quote(&error.message, &[]) {
                text if text.is_empty() || self.errors > MAX_ERROR_TEXTS => format!("cannot be {verb}"),
                text => format!("cannot be {verb}: {text}"),
            }
        });
        let inline = spec.source.inline_volume_spec;
        let handle = || Some(inline.as_ref()?.driver_and_handle()?.1.to_owned());
        let mut attachment = Attachment {
            name: metadata.name.into(),
            node: spec.node_name.into(),
            volume: spec.source.persistent_volume_name.or_else(handle).unwrap_or_default().into(),
            is_attached: status.attached,
            error: error.map(Into::into),
            ..Attachment::default()
        };
        if attachment.is_attached && *attachment.node == self.own_node {
            let lun = status.attachment_metadata.lun.and_then(|lun| lun.parse().ok());
            self.own.insert(attachment.name.clone(), (lun, None));
        }
        if let Some(spec) = &inline {
            describe_volume(&mut attachment, spec, &mut self.own);
        }
        let Attachment { name, node, volume, error, .. } = &attachment;
        let bytes = size_of::<Attachment>()
            + name.len()
            + node.len()
            + volume.len()
            + error.as_deref().map_or(0, str::len);
        self.attachments.push(attachment);
        bytes
    }

    fn add_node(&mut self, node: &Node) {
        let entries = node.status.volumes_attached.iter();
        let disks: Vec<_> =
            entries.filter_map(|entry| storage::driver_and_handle(&entry.name)).map(disk_hash).collect();
        for attachment in matching(&mut self.attachments, |attachment| &attachment.node, &node.metadata.name)
        {
            attachment.node_exists = true;
            attachment.is_in_node_status = attachment.disk.is_some_and(|disk| disks.contains(&disk));
        }
    }

    async fn find_absent_disks(&mut self) {
        let own =
            std::mem::take(&mut self.own).into_iter().filter_map(|(name, (_, disk))| Some((name, disk?)));
        let mut absent: BTreeMap<_, _> =
            unblock(move || own.filter(|(_, disk)| !disk.is_present(Path::new("/"))).collect()).await;
        for attachment in &mut self.attachments {
            attachment.absent_disk = absent.remove(&attachment.name).map(Box::new);
        }
    }
}

fn describe_volume(
    attachment: &mut Attachment,
    spec: &VolumeSpec,
    own: &mut BTreeMap<Box<str>, (Option<u32>, Option<CloudDisk>)>,
) {
    attachment.is_for_one_node = spec.is_for_one_node();
    attachment.disk = spec.driver_and_handle().map(disk_hash);
    if let Some((lun, disk)) = own.get_mut(&attachment.name) {
        *disk = match spec.driver_and_handle() {
            Some((AZURE_DISK, _)) => lun.map(|lun| CloudDisk::Azure { lun }),
            Some((CINDER, id)) => Some(CloudDisk::Cinder { id: format!("{id:.64}") }),
            Some(_) | None => None,
        };
    }
}

/// Azure spells one id in several ways.
fn disk_hash((driver, handle): (&str, &str)) -> u64 {
    if driver == AZURE_DISK { hash((driver, &*handle.to_lowercase())) } else { hash((driver, handle)) }
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// `sorted` is in the order of `key`.
fn matching<'a>(
    sorted: &'a mut [Attachment],
    key: fn(&Attachment) -> &str,
    wanted: &str,
) -> &'a mut [Attachment] {
    let start = sorted.partition_point(|attachment| key(attachment) < wanted);
    let end = sorted.partition_point(|attachment| key(attachment) <= wanted);
    &mut sorted[start..end]
}
