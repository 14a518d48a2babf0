//! `[notify.NAME]`

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{BadKey, FilePath, SecretFile, SecretUrl};
use crate::remote;
use crate::remote::webhook::Webhook;
use crate::watch::{Config, Context, Driver, Kind, Section};

#[derive(Clone, Debug, PartialEq)]
pub struct Notify {
    pub webhook: Webhook,
    pub format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Alertmanager,
}

/// Posts each fault and each recovery to a webhook or to Alertmanager. It needs no cluster.
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// Where to post. For Alertmanager, the server's address is enough.
    url: Option<SecretUrl>,
    /// A file that holds the URL, in place of `url`, since such a URL is often a secret.
    url_file: Option<SecretFile>,
    /// `"json"` posts one condition with `host` and a `text` that Slack and Mattermost show. `"alertmanager"`
    /// posts alerts.
    #[serde(default)]
    format: Format,
    /// A private CA of the receiver.
    ca: Option<FilePath>,
}

impl Kind for Notify {
    const NAME: &'static str = "notify";
    type Keys = Keys;

    fn from_keys(keys: Keys, _: &Config) -> Result<Self, BadKey> {
        Ok(Self { webhook: Webhook::new(keys.url, keys.url_file, keys.ca)?, format: keys.format })
    }
}

impl Section for Notify {
    fn start(&self, context: Rc<Context>, driver: Driver) -> LocalBoxFuture<'static, ()> {
        let pager = super::Pager::new(self.clone(), context, driver.reporter.clone());
        driver.drive_old(pager)
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        self.webhook.validate().map(|()| Vec::new())
    }
}
