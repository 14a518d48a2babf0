//! Azure Resource Manager: reading, listing and deleting resources.

mod resource;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use reqwest::Method;
use reqwest::header::{AUTHORIZATION, IF_MATCH};
pub use resource::Resource;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::config::Tls;
use crate::duration::SECOND;
use crate::remote::http::{self, Reply};
use crate::remote::{Error, quote};

const NETWORK_VERSION: &str = "2025-05-01";
const SCALE_SET_VERSION: &str = "2024-07-01";
/// The specification keeps the NICs of a scale set at this version.
const SCALE_SET_NIC_VERSION: &str = "2018-10-01";

const MOST_PAGES: usize = 1000;

/// A virtual network holds at most 65,536 addresses.
const MOST_RESOURCES: usize = 70_000;

/// How long one client waits out throttling, in all. A longer wait is left to its caller.
const PATIENCE: Duration = Duration::from_secs(15);

/// A `path` is a resource's id, or that of a collection, unescaped.
pub struct Arm {
    client: http::Client,
    base: Url,
    secret: SecretString,
    patience: Cell<Duration>,
}

impl Arm {
    pub async fn new(base: &Url, tls: &Tls, secret: &SecretString) -> Result<Self, Error> {
        let client = http::Client::new("Azure Resource Manager", tls).await?;
        Ok(Self { client, base: base.clone(), secret: secret.clone(), patience: PATIENCE.into() })
    }

    pub async fn get(&self, path: &str) -> Result<Resource, Error> {
        parse(&self.send(Method::GET, self.url(path)?, None).await?)
    }

    /// Hands `each` every resource of a collection, a page at a time.
    pub async fn list(&self, path: &str, mut each: impl FnMut(Resource)) -> Result<(), Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            value: Vec<Resource>,
            next_link: Option<String>,
        }
        let cut_short = |why: &str| Error::Failed(format!("the listing of {path} is cut short: {why}"));
        let (mut url, mut visited, mut count) = (self.url(path)?, BTreeSet::new(), 0);
        while visited.len() < MOST_PAGES && visited.insert(url.clone()) {
            let page: Page = parse(&self.send(Method::GET, url.clone(), None).await?)?;
            count += page.value.len();
            if count > MOST_RESOURCES {
                return Err(cut_short(&format!("it has more than {MOST_RESOURCES} entries")));
            }
            page.value.into_iter().for_each(&mut each);
            let Some(link) = page.next_link.filter(|link| !link.is_empty()) else {
                return Ok(());
            };
            let next = url.join(&link).ok().filter(|next| next.origin() == self.base.origin());
            url = next.ok_or_else(|| {
                cut_short("its next page is on another server, which must not get the token")
            })?;
        }
        Err(cut_short(&format!("its pages repeat, or are more than {MOST_PAGES}")))
    }

    /// Starts a deletion, and says how long to wait before asking about it.
    pub async fn delete(&self, path: &str, etag: Option<&str>) -> Result<Option<Duration>, Error> {
        Ok(http::retry_after(&self.send(Method::DELETE, self.url(path)?, etag).await?.headers))
    }

    fn url(&self, path: &str) -> Result<Url, Error> {
        let steps: Vec<_> = path.trim_start_matches('/').split('/').collect();
        let mut url = self.base.clone();
        let is_plain = !steps.iter().any(|step| ["", ".", ".."].contains(step));
        url.path_segments_mut()
            .ok()
            .filter(|_| is_plain)
            .ok_or_else(|| Error::Failed(format!("{:?} is not a resource id", quote(path, &[]))))?
            .pop_if_empty()
            .extend(&steps);
        let is =
            |index: usize, word: &str| steps.get(index).is_some_and(|step| step.eq_ignore_ascii_case(word));
        let version = match is(5, "Microsoft.Compute") {
            true if is(8, "networkInterfaces") => SCALE_SET_NIC_VERSION,
            true => SCALE_SET_VERSION,
            false => NETWORK_VERSION,
        };
        url.query_pairs_mut().append_pair("api-version", version);
        Ok(url)
    }

    /// Only a success is `Ok`.
    async fn send(&self, method: Method, url: Url, etag: Option<&str>) -> Result<Reply, Error> {
        loop {
            let mut request = self.client.request(method.clone(), url.clone());
            request = request.header(AUTHORIZATION, http::secret_header("Bearer ", &self.secret)?);
            if let Some(etag) = etag {
                request = request.header(IF_MATCH, etag);
            }
            let reply = self.client.send(request).await?;
            if reply.is_success() {
                return Ok(reply);
            }
            let pause = http::retry_after(&reply.headers).unwrap_or(5 * SECOND).max(SECOND);
            match self.patience.get().checked_sub(pause).filter(|_| reply.status == 429) {
                Some(left) => self.patience.set(left),
                None => return Err(reply.error(self.reason(&reply))),
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn reason(&self, reply: &Reply) -> String {
        // A refusal is short, and a `Value` is many times the size of its text.
        let body: Value =
            serde_json::from_slice(&reply.body[..reply.body.len().min(1 << 14)]).unwrap_or_default();
        let parts: Vec<_> =
            ["code", "message"].iter().filter_map(|key| body["error"][key].as_str()).collect();
        quote(&parts.join(": "), &[self.secret.expose_secret()])
    }
}

fn parse<T: DeserializeOwned>(reply: &Reply) -> Result<T, Error> {
    // Parsed, an empty object takes a hundred times the room of its text.
    if reply.body.iter().filter(|&&byte| byte == b'{').count() > MOST_RESOURCES {
        return Err(Error::Failed(format!("a reply from Azure has more than {MOST_RESOURCES} objects")));
    }
    reply.json()
}
