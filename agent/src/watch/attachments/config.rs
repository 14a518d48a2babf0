//! `[attachments.NAME]`

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_inline_default::serde_inline_default;

use crate::config::{BadKey, Period};
use crate::duration::MINUTE;
use crate::remote;
use crate::watch::kubernetes::Cluster;
use crate::watch::{Config, Context, Driver, Kind, Section};

#[derive(Clone, Debug, PartialEq)]
pub struct Attachments {
    pub cluster: Cluster,
    pub grace: Duration,
    pub every: Option<Duration>,
}

/// Compares the cluster's VolumeAttachments with its Nodes, and with this host's disks. It only reports, and it
/// needs `[kubernetes]`.
#[serde_inline_default]
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// How long a fault must last. Kubernetes waits 6 minutes before it takes a volume from a dead node.
    #[serde_inline_default(10 * MINUTE)]
    grace: Duration,
    /// The time between checks. The default is a minute, or `grace` if that is shorter. In a large cluster it is
    /// one second for every 100 Nodes, volumes and attachments.
    every: Option<Period>,
}

impl Kind for Attachments {
    const NAME: &'static str = "attachments";
    type Keys = Keys;

    fn from_keys(Keys { grace, every }: Keys, config: &Config) -> Result<Self, BadKey> {
        Ok(Self { cluster: Cluster::of(config, "")?, grace, every: every.map(|every| every.0) })
    }
}

impl Section for Attachments {
    fn start(&self, _: Rc<Context>, driver: Driver) -> LocalBoxFuture<'static, ()> {
        driver.drive(super::AttachmentsWatcher { config: self.clone(), objects: 0 })
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        self.cluster.validate()
    }
}
