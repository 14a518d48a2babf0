//! `[notify.NAME]` as a kind of section. Its work is in `report::pages`.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, Context, Driver, Kind, Mode, Section};
use crate::config::{BadKey, FilePath, SecretFile, SecretUrl, require};
use crate::health::{Fault, Findings, Reason};
use crate::remote;
use crate::remote::webhook::{Caller, Webhook};

const PAGERDUTY_URL: &str = "https://events.pagerduty.com/v2/enqueue";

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
    PagerDuty,
    Teams,
}

/// Pages a webhook, Alertmanager, PagerDuty or Teams with each fault and its recovery. It needs no cluster.
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// Where to post. For Alertmanager and PagerDuty, the server's address is enough. PagerDuty's default is its
    /// US region.
    url: Option<SecretUrl>,
    /// A file that holds the URL, in place of `url`, since such a URL is often a secret.
    url_file: Option<SecretFile>,
    /// `"json"` has a `text` that Slack and Mattermost show. The others are `"alertmanager"`, `"pagerduty"` and
    /// `"teams"`.
    #[serde(default)]
    format: Format,
    /// For PagerDuty: a file that holds the integration key of an Events API v2 integration.
    key_file: Option<SecretFile>,
    /// A private CA of the receiver.
    ca: Option<FilePath>,
}

impl Kind for Notify {
    const NAME: &'static str = "notify";
    type Keys = Keys;

    fn from_keys(Keys { mut url, url_file, format, key_file, ca }: Keys, _: &Config) -> Result<Self, BadKey> {
        if format == Format::PagerDuty {
            require(key_file.is_some(), "key_file", "is missing; PagerDuty needs its integration key")?;
            if url.is_none() && url_file.is_none() {
                url = SecretUrl::try_from(PAGERDUTY_URL.to_owned()).ok();
            }
        } else {
            require(key_file.is_none(), "key_file", "needs `format = \"pagerduty\"` beside it")?;
        }
        Ok(Self { webhook: Webhook::new(url, url_file, ca)?.with_key(key_file), format })
    }
}

impl Section for Notify {
    /// In the daemon, the pager reports the subject. `check` sends nothing, since any request could page someone.
    fn start(&self, context: Rc<Context>, driver: Driver) -> LocalBoxFuture<'static, ()> {
        let caller = Caller::new(self.webhook.clone());
        Box::pin(async move {
            if context.mode == Mode::Check {
                let unreadable = caller.read_files().await.err().map(|error| {
                    Fault::new(
                        Reason::NotifyFailed,
                        error.to_string(),
                        "Correct the file that the message names",
                    )
                });
                let summary = "its files can be read; `hostkeel notify test` sends a page";
                driver.reporter.post(Findings::new(summary).with(unreadable));
            }
        })
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        self.webhook.validate().map(|()| Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn only_pagerduty_takes_a_key_and_only_it_needs_no_url() {
        let parse = |keys: &str| Config::parse(Path::new("/c.toml"), &format!("[notify.n]\n{keys}"));
        assert!(parse("format = 'PagerDuty'\nkey_file = 'key'").is_ok());
        for (keys, words) in [
            ("format = 'pagerduty'", "integration key"),
            ("key_file = 'key'", "format = \"pagerduty\""),
            ("format = 'teams'", "`notify.n.url`: is missing"),
        ] {
            let error = parse(keys).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
