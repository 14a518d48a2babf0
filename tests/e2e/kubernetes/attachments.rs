//! `[attachments.NAME]`: incident D.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::kubeadm::Cluster;
use serde_json::{Value, json};

use super::{await_words, kubectl, set_status};

const SUBJECT: &str = "attachments:volumes";
const AZURE_DISK: &str = "/subscriptions/s/resourceGroups/G/providers/Microsoft.Compute/disks/data";
const CINDER_ID: &str = "0a1b2c3d-1111-2222-3333-444455556666";

fn add_volume(cluster: &Cluster, name: &str, mode: &str, mut spec: Value) {
    (spec["accessModes"], spec["capacity"]) = (json!([mode]), json!({"storage": "1Gi"}));
    cluster.apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
            .to_string(),
    );
}

fn attach(cluster: &Cluster, name: &str, node: &str, source: Value) {
    let spec = json!({"attacher": "a.example.com", "nodeName": node, "source": source});
    cluster.apply(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": name}, "spec": spec}).to_string());
    set_status(
        cluster,
        &format!("volumeattachment/{name}"),
        json!({"attached": true, "attachmentMetadata": {"LUN": "7"}}),
    );
}

fn list_in_status(cluster: &Cluster, node: &str, volumes: &[&str]) {
    let entries =
        volumes.iter().map(|volume| json!({"name": format!("kubernetes.io/csi/{volume}"), "devicePath": ""}));
    set_status(cluster, &format!("node/{node}"), json!({"volumesAttached": Vec::from_iter(entries)}));
}

/// The Nodes `cp1` and `worker` exist, and `agent` runs on the first.
pub fn each_fault_is_raised_and_cleared(cluster: &Cluster, agent: &Agent) {
    let host = &cluster.nodes[0];
    let (azure, cinder) = (
        format!("disk.csi.azure.com^{}", AZURE_DISK.to_lowercase()),
        format!("cinder.csi.openstack.org^{CINDER_ID}"),
    );
    let (share, volume) = ("nfs.example.com^share", |name| json!({"persistentVolumeName": name}));
    // The node gets a /dev of its own, with Azure's and Cinder's links.
    host.shell(&format!(
        "mkdir /run/dev; mount -t tmpfs tmpfs /run/dev; cp -a /dev/{{null,urandom}} /run/dev
         mkdir -p /run/dev/{{shm,disk/azure/scsi1,disk/by-id}}; mount --bind /dev/shm /run/dev/shm; mount --rbind /run/dev /dev
         touch /dev/{{sdc,vdb}}; ln -s /dev/sdc /dev/disk/azure/scsi1/lun7; ln -s /dev/vdb /dev/disk/by-id/virtio-{CINDER_ID:.20}"
    ));
    add_volume(
        cluster,
        "in-tree",
        "ReadWriteOnce",
        json!({"azureDisk": {"kind": "Managed", "diskName": "data", "diskURI": AZURE_DISK}}),
    );
    add_volume(
        cluster,
        "shared",
        "ReadWriteMany",
        json!({"csi": {"driver": "nfs.example.com", "volumeHandle": "share"}}),
    );
    list_in_status(cluster, "cp1", &[&azure, &cinder, share]);
    list_in_status(cluster, "worker", &[&azure, share]);
    let inline = json!({"accessModes": ["ReadWriteOnce"], "csi": {"driver": "cinder.csi.openstack.org", "volumeHandle": CINDER_ID}});
    attach(cluster, "va-azure", "cp1", volume("in-tree"));
    attach(cluster, "va-cinder", "cp1", json!({"inlineVolumeSpec": inline}));
    attach(cluster, "va-share-1", "cp1", volume("shared"));
    attach(cluster, "va-share-2", "worker", volume("shared"));
    let await_ok = || assert_eq!(await_words(agent, SUBJECT, "Ok", "VolumeAttachments: 4").state, "ok");
    await_ok();

    attach(cluster, "va-twin", "worker", volume("in-tree"));
    await_words(agent, SUBJECT, "MultiAttach", "in-tree is attached to cp1 (va-azure), worker (va-twin)");
    kubectl(cluster, "delete volumeattachment va-twin");
    await_ok();

    attach(cluster, "va-left", "deleted", volume("shared"));
    let found = await_words(agent, SUBJECT, "AttachmentStale", "shared on deleted");
    kubectl(cluster, found.hint.split('`').nth(1).unwrap().strip_prefix("kubectl").unwrap());
    await_ok();

    list_in_status(cluster, "cp1", &[&cinder, share]);
    await_words(agent, SUBJECT, "AttachmentMismatch", "(va-azure) says attached, but the Node's status");
    list_in_status(cluster, "cp1", &[&azure, &cinder, share]);
    await_ok();

    for (device, words) in [("sdc", "no disk at LUN 7"), ("vdb", "no disk with the serial number 0a1b2c3d")] {
        host.shell(&format!("rm /dev/{device}"));
        await_words(agent, SUBJECT, "AttachmentMismatch", words);
        host.shell(&format!("touch /dev/{device}"));
        await_ok();
    }

    for (field, words) in
        [("attachError", "cannot be attached: no slot"), ("detachError", "cannot be detached: no slot")]
    {
        set_status(cluster, "volumeattachment/va-share-2", json!({field: {"message": "no slot"}}));
        await_words(agent, SUBJECT, "AttachFailing", words);
        set_status(cluster, "volumeattachment/va-share-2", json!({field: null}));
        await_ok();
    }
}
