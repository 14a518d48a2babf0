//! What is wrong with the attachments, and the command that would fix it.

use std::time::Duration;

use super::look::{Attachment, Seen, hash};
use crate::health::{Fault, Findings, Reason};
use crate::text::{name_some, shell_word};

/// One outage can give every attachment a fault. Of each problem, only so many are followed and counted.
const MAX_FAULTS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Problem {
    OnSeveralNodes,
    NodeGone,
    DiskAbsent,
    NotInNodeStatus,
    Failing,
}

/// A problem, with the attachments that have it.
struct Case<'a> {
    problem: Problem,
    /// Only `OnSeveralNodes` has more than one.
    attachments: Vec<&'a Attachment>,
}

impl Case<'_> {
    fn to_fault(&self) -> Fault {
        let (reason, hint) = self.reason_and_hint();
        // A volume that moves on to a third node has a new key, and so starts a new grace.
        let names = Vec::from_iter(self.attachments.iter().map(|attachment| &*attachment.name));
        let key = format!("{:?} {}", self.problem, names.join(" "));
        Fault::new(reason, self.describe(), hint).with_key(key).listed_together().cluster_wide()
    }

    fn describe(&self) -> String {
        let Attachment { name, node, volume, error, absent_disk, .. } = self.attachments[0];
        let subject = format!("the volume {volume} on {node} ({name})");
        match self.problem {
            Problem::OnSeveralNodes => {
                let places = name_some(&self.attachments, |one| format!("{} ({})", one.node, one.name));
                format!("the ReadWriteOnce volume {volume} is attached to {}", places.replace("; ", ", "))
            }
            Problem::NodeGone => format!("{subject} has an attachment, but that Node does not exist"),
            Problem::DiskAbsent => {
                let disk = absent_disk.as_ref().map(ToString::to_string).unwrap_or_default();
                format!("{subject} says attached, but this host has no {disk}")
            }
            Problem::NotInNodeStatus => {
                format!("{subject} says attached, but the Node's status does not list it")
            }
            Problem::Failing => format!("{subject} {}", error.as_deref().unwrap_or_default()),
        }
    }

    fn reason_and_hint(&self) -> (Reason, String) {
        let [name, node] =
            [&self.attachments[0].name, &self.attachments[0].node].map(|word| shell_word(word));
        let delete = format!("`kubectl delete volumeattachment {name}`");
        match self.problem {
            Problem::OnSeveralNodes => {
                let hint = "Find the node whose pod uses the volume, with `kubectl get pods -A -o wide`, and run \
                    `kubectl delete volumeattachment NAME` for each other node";
                (Reason::MultiAttach, hint.into())
            }
            Problem::NodeGone => {
                (Reason::AttachmentStale, format!("Make sure that the VM {node} is gone, then run {delete}"))
            }
            Problem::DiskAbsent | Problem::NotInNodeStatus => (
                Reason::AttachmentMismatch,
                format!(
                    "Make sure that no pod on {node} writes to the volume, then run {delete} to have it attached again"
                ),
            ),
            Problem::Failing => (
                Reason::AttachFailing,
                format!(
                    "Run `kubectl describe volumeattachment {name}`, and read the log of the CSI driver's controller"
                ),
            ),
        }
    }
}

pub fn judge(seen: &Seen, grace: Duration) -> Findings {
    let mut cases = cases(&seen.attachments);
    cases.sort_by_key(|case| case.problem);
    let followed =
        cases.chunk_by(|a, b| a.problem == b.problem).flat_map(|alike| alike.iter().take(MAX_FAULTS));
    Findings::new(summary(seen, cases.len())).with(followed.map(|case| case.to_fault().after_grace(grace)))
}

fn cases(attachments: &[Attachment]) -> Vec<Case<'_>> {
    // Two PersistentVolumes can name one disk.
    let disk = |attachment: &Attachment| attachment.disk.unwrap_or_else(|| hash(&attachment.volume));
    let mut exclusive: Vec<_> =
        attachments.iter().filter(|one| one.is_attached && one.is_for_one_node).collect();
    exclusive.sort_by_key(|attachment| disk(attachment));
    let shared = exclusive
        .chunk_by(|a, b| disk(a) == disk(b))
        .filter(|all| all.iter().any(|one| one.node != all[0].node));
    let shared = shared.map(|all| Case { problem: Problem::OnSeveralNodes, attachments: all.to_vec() });
    let single =
        attachments.iter().filter_map(|one| Some(Case { problem: problem_of(one)?, attachments: vec![one] }));
    shared.chain(single).collect()
}

fn problem_of(attachment: &Attachment) -> Option<Problem> {
    if !attachment.node_exists {
        Some(Problem::NodeGone)
    } else if attachment.error.is_some() {
        // A failed detachment explains why the Node's status or the disk differs.
        Some(Problem::Failing)
    } else if attachment.absent_disk.is_some() {
        Some(Problem::DiskAbsent)
    } else if attachment.is_attached && attachment.disk.is_some() && !attachment.is_in_node_status {
        Some(Problem::NotInNodeStatus)
    } else {
        None
    }
}

/// It is shown only while all `young` faults are within their grace.
fn summary(seen: &Seen, young: usize) -> String {
    if seen.attachments.is_empty() {
        return "there are no VolumeAttachments".into();
    }
    let own_node = &seen.own_node;
    let unknown = seen.attachments.iter().filter(|attachment| attachment.disk.is_none()).count();
    let parts = [
        Some(format!("VolumeAttachments: {}", seen.attachments.len())),
        (young > 0).then(|| format!("{young} with a fault within the grace")),
        (unknown > 0).then(|| format!("{unknown} not compared with a Node's status, since the volume is gone or of another kind")),
        (!seen.own_node_exists)
            .then(|| format!("this host's disks are not checked, since no Node is named {own_node} (set `node` in [kubernetes])")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::duration::MINUTE;
    use crate::health::Reason::*;
    use crate::host::disk::cloud::CloudDisk;

    /// A healthy attachment of one and the same volume.
    fn on(node: &str) -> Attachment {
        Attachment {
            name: format!("va-{node}").into(),
            node: node.into(),
            volume: "data".into(),
            disk: Some(1),
            is_for_one_node: true,
            is_attached: true,
            node_exists: true,
            is_in_node_status: true,
            ..Attachment::default()
        }
    }

    fn findings(attachments: Vec<Attachment>) -> Findings {
        let mut seen = Seen::default();
        seen.attachments = attachments;
        judge(&seen, MINUTE)
    }

    #[test]
    fn each_contradiction_has_its_reason() {
        let shared = |node| Attachment { is_for_one_node: false, ..on(node) };
        let error = || Some("cannot be detached".into());
        for (attachments, expected) in [
            (vec![on("a")], &[][..]),
            (vec![shared("a"), shared("b")], &[]),
            (vec![on("a"), Attachment { is_attached: false, ..on("b") }], &[]),
            (vec![on("a"), Attachment { disk: Some(2), ..on("b") }], &[]),
            (vec![Attachment { disk: None, is_in_node_status: false, ..on("a") }], &[]),
            (vec![on("a"), Attachment { volume: "same disk".into(), ..on("b") }], &[MultiAttach]),
            (vec![Attachment { node_exists: false, error: error(), ..on("a") }], &[AttachmentStale]),
            (vec![Attachment { is_in_node_status: false, ..on("a") }], &[AttachmentMismatch]),
            (
                vec![Attachment { absent_disk: Some(CloudDisk::Azure { lun: 7 }.into()), ..on("a") }],
                &[AttachmentMismatch],
            ),
            (vec![Attachment { is_in_node_status: false, error: error(), ..on("a") }], &[AttachFailing]),
            (vec![on("a"), Attachment { node_exists: false, ..on("b") }], &[MultiAttach, AttachmentStale]),
        ] {
            let findings = findings(attachments);
            assert_eq!(findings.reasons(), expected, "{findings:?}");
            assert!(findings.faults.iter().all(|fault| fault.cluster_wide && fault.grace == MINUTE));
        }
    }

    #[test]
    fn a_volume_that_moves_on_to_a_third_node_starts_a_new_grace() {
        let key = |other| findings(vec![on("a"), on(other)]).faults.remove(0).key;
        assert_ne!(key("b"), key("c"));
    }
}
