//! Azure Resource Manager: reading, listing and deleting resources.

pub mod resource;
mod versions;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use reqwest::Method;
use reqwest::header::{AUTHORIZATION, IF_MATCH};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use self::versions::Versions;
use crate::config::Tls;
use crate::remote::http::{self, Limit, Reply};
use crate::remote::{Error, quote};

const MAX_PAGES: usize = 1000;

/// A virtual network holds at most 65,536 addresses.
const MAX_RESOURCES: usize = 70_000;

/// The replies that one client may keep, in all. A subnet names about 15,000 addresses in this much.
const MAX_KEPT_BYTES: usize = 4 << 20;

/// How long one client waits out throttling, in all. A longer wait is left to its caller.
const MAX_THROTTLE_WAIT: Duration = Duration::from_secs(15);

/// A `path` is a resource's id, or that of a collection, unescaped.
pub struct Arm {
    client: http::Client,
    base: Url,
    secret: SecretString,
    wait_left: Cell<Duration>,
    kept_bytes: Cell<usize>,
    versions: Versions,
}

impl Arm {
    pub async fn new(base: &Url, tls: &Tls, secret: &SecretString) -> Result<Self, Error> {
        let client = http::Client::new("Azure Resource Manager", tls).await?;
        Ok(Self {
            client,
            base: base.clone(),
            secret: secret.clone(),
            wait_left: MAX_THROTTLE_WAIT.into(),
            kept_bytes: 0.into(),
            versions: Versions::default(),
        })
    }

    /// Reads one resource, which the caller may keep.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        let reply = self.send(Method::GET, self.url(path)?, None, Limit::mib(4)).await?;
        self.kept_bytes.update(|bytes| bytes + reply.body.len());
        if self.kept_bytes.get() > MAX_KEPT_BYTES {
            let limit = MAX_KEPT_BYTES >> 20;
            return Err(Error::TooLarge(format!("{path} takes one check beyond the limit of {limit} MiB")));
        }
        reply.json()
    }

    /// Hands `each` every resource of a collection, a page at a time. `each` must limit what it keeps.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        mut each: impl FnMut(T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<T> {
            value: Vec<T>,
            next_link: Option<String>,
        }
        let cut_short = |why: &str| Error::Failed(format!("the listing of {path} is cut short: {why}"));
        let (mut url, mut visited, mut count) = (self.url(path)?, BTreeSet::new(), 0);
        let hasher = RandomState::new();
        while visited.len() < MAX_PAGES && visited.insert(hasher.hash_one(&url)) {
            let page: Page<T> = self.send(Method::GET, url.clone(), None, Limit::mib(8)).await?.json()?;
            count += page.value.len();
            if count > MAX_RESOURCES {
                return Err(cut_short(&format!("it has more than {MAX_RESOURCES} entries")));
            }
            page.value.into_iter().try_for_each(&mut each)?;
            let Some(link) = page.next_link.filter(|link| !link.is_empty()) else {
                return Ok(());
            };
            let next = url.join(&link).ok().filter(|next| next.origin() == self.base.origin());
            url = next.ok_or_else(|| {
                cut_short("its next page is on another server, which must not get the token")
            })?;
        }
        Err(cut_short(&format!("its pages repeat, or are more than {MAX_PAGES}")))
    }

    /// Starts a deletion, and says how long to wait before asking about it.
    pub async fn delete(&self, path: &str, etag: Option<&str>) -> Result<Option<Duration>, Error> {
        Ok(http::retry_after(&self.send(Method::DELETE, self.url(path)?, etag, Limit::SMALL).await?.headers))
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
        Ok(url)
    }

    /// Only a success is `Ok`.
    async fn send(&self, method: Method, url: Url, etag: Option<&str>, limit: Limit) -> Result<Reply, Error> {
        loop {
            let mut request = self.client.request(method.clone(), self.versions.add_to(url.clone()));
            request = request.header(AUTHORIZATION, http::secret_header("Bearer ", &self.secret)?);
            if let Some(etag) = etag {
                request = request.header(IF_MATCH, etag);
            }
            let reply = self.client.fetch_throttled(request, limit, &self.wait_left).await?;
            if reply.is_success() {
                return Ok(reply);
            }
            let reason = reason(&reply);
            if !self.versions.step_down(&url, &reason) {
                return Err(reply.error(quote(&reason, &[self.secret.expose_secret()])));
            }
        }
    }
}

/// The code of a refusal, and its message.
fn reason(reply: &Reply) -> String {
    #[derive(Deserialize)]
    struct Refusal {
        error: Detail,
    }
    #[derive(Deserialize)]
    struct Detail {
        code: Option<String>,
        message: Option<String>,
    }
    let Ok(Refusal { error }) = reply.json() else {
        return String::new();
    };
    Vec::from_iter(error.code.into_iter().chain(error.message)).join(": ")
}
