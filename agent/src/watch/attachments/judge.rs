//! What is wrong with the attachments, and the command that would fix it.

use super::look::{Attachment, Seen, hash};
use crate::health::{Reason, Verdict};
use crate::text::name_some;
use crate::text::shell_word;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Problem {
    OnSeveralNodes,
    NodeGone,
    DiskAbsent,
    NotInNodeStatus,
    Failing,
}

pub struct Fault<'a> {
    problem: Problem,
    /// Only `OnSeveralNodes` has more than one.
    attachments: Vec<&'a Attachment>,
}

impl Fault<'_> {
    /// Tells one fault from another. A volume that moves on to a third node starts a new grace.
    pub fn id(&self) -> u64 {
        hash((self.problem, Vec::from_iter(self.attachments.iter().map(|attachment| &attachment.name))))
    }

    pub fn describe(&self) -> String {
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

pub fn faults(attachments: &[Attachment]) -> Vec<Fault<'_>> {
    // Two PersistentVolumes can name one disk.
    let disk = |attachment: &Attachment| attachment.disk.unwrap_or_else(|| hash(&attachment.volume));
    let mut exclusive: Vec<_> =
        attachments.iter().filter(|one| one.is_attached && one.is_for_one_node).collect();
    exclusive.sort_by_key(|attachment| disk(attachment));
    let shared = exclusive
        .chunk_by(|a, b| disk(a) == disk(b))
        .filter(|all| all.iter().any(|one| one.node != all[0].node));
    let shared = shared.map(|all| Fault { problem: Problem::OnSeveralNodes, attachments: all.to_vec() });
    let single = attachments
        .iter()
        .filter_map(|one| Some(Fault { problem: problem_of(one)?, attachments: vec![one] }));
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

/// `lasting` have outlasted their grace, and `young` more have not.
pub fn verdict(seen: &Seen, own_node: &str, mut lasting: Vec<Fault>, young: usize) -> Verdict {
    lasting.sort_by_key(|fault| fault.problem);
    let verdicts = lasting.chunk_by(|a, b| a.problem == b.problem).map(|alike| {
        let (reason, hint) = alike[0].reason_and_hint();
        Verdict::new(reason, name_some(alike, Fault::describe), hint)
    });
    Verdict::worst(verdicts).unwrap_or_else(|| Verdict::ok(summary(seen, own_node, young)))
}

fn summary(seen: &Seen, own_node: &str, young: usize) -> String {
    if seen.attachments.is_empty() {
        return "there are no VolumeAttachments".into();
    }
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
