//! What the sections that ask the API server have in common.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::CannotLook;
use crate::config::{BadKey, Settings, bad_key};
use crate::duration::{MINUTE, SECOND};
use crate::health::{Fault, Reason};
use crate::remote::Error;
use crate::remote::kubeconfig::Kubeconfig;
use crate::remote::kubernetes::{Api, NodeName};

/// With this, one section reads at most 100 objects a second on average.
const PAUSE_PER_OBJECT: Duration = Duration::from_millis(10);

/// The part of `[kubernetes]` that a section needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub kubeconfig: PathBuf,
    /// The configured name of this host's Node, or else the host name. The agent signs its writes with it.
    pub node: String,
    pub own_node: NodeName,
}

impl Cluster {
    /// `key` is the one that needs the API server.
    pub fn of(settings: &Settings, key: &'static str) -> Result<Self, BadKey> {
        let missing = || bad_key(key, "needs the API server; add a [kubernetes] table with `kubeconfig`");
        let kubernetes = settings.kubernetes.as_ref().ok_or_else(missing)?;
        let own_node = NodeName::of(kubernetes);
        Ok(Self {
            kubeconfig: kubernetes.kubeconfig.0.clone(),
            node: own_node.without_certificate(),
            own_node,
        })
    }

    pub async fn api(&self) -> Result<Api, Error> {
        Api::new(&self.kubeconfig).await
    }

    pub fn validate(&self) -> Result<Vec<String>, Error> {
        validate(&self.kubeconfig)
    }
}

/// Reads the kubeconfig and the files that it names, and so blocks.
pub fn validate(kubeconfig: &Path) -> Result<Vec<String>, Error> {
    Kubeconfig::read(kubeconfig)?.identity.read().map(|_| Vec::new())
}

pub(super) fn cannot_look(error: Error) -> CannotLook {
    CannotLook { fault: Box::new(check_failed(&error)), retry_after: error.retry_after() }
}

pub fn check_failed(error: &Error) -> Fault {
    Fault::new(Reason::CheckFailed, error.to_string(), hint(error))
}

pub fn hint(error: &Error) -> &'static str {
    match error {
        Error::Status { status: 401, .. } => "Renew the kubeconfig, or check that it is for this cluster",
        Error::Status { status: 403, .. } => {
            "Grant that right, or use another kubeconfig: the controller manager's may list, and the kubelet's may report"
        }
        Error::Status { status: 400, .. } => "Correct the key that the message is about",
        Error::Status { status: 429, .. } => "The API server is overloaded; the agent keeps trying",
        Error::Absent(_) | Error::Tls { .. } => "Check the kubeconfig that [kubernetes] names",
        Error::Status { .. } | Error::TooLarge(_) | Error::Catalog(_) | Error::Failed(_) => {
            "Check the API server, and the kubeconfig that [kubernetes] names; the agent keeps trying"
        }
    }
}

/// The time between looks where the config gives none: often enough for `grace`, and less often in a large cluster.
pub fn default_interval(grace: Duration, objects: usize) -> Duration {
    grace.clamp(2 * SECOND, MINUTE).max(min_interval(objects))
}

/// The shortest time between two looks that each read this many objects.
pub fn min_interval(objects: usize) -> Duration {
    PAUSE_PER_OBJECT.saturating_mul(objects.try_into().unwrap_or(u32::MAX))
}
