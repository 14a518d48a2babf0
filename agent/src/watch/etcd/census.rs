//! Tests the stored values against the API server's encryption keys.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::duration::HOUR;
use crate::host::unblock;
use crate::remote::Error;
use crate::remote::etcd::encryption::{HEAD, Keys, REGISTRY, Resource, Tally, is_encrypted};
use crate::remote::etcd::{Client, Entry, Header};

/// etcd cannot send a part of a value, and one may take a megabyte. So a page is sized by the last.
const PAGE_BYTES: usize = 256 << 10;
const MAX_PAGE_LENGTH: usize = 250;

/// How much is read of a resource that shows no sign of encryption. Reading every pod and event of a
/// large cluster would slow etcd down.
const SAMPLE_BYTES: usize = 2 << 20;

/// These are the ones that people encrypt, so they are always read to their end.
const ALWAYS_READ: [&str; 2] = ["/registry/secrets/", "/registry/configmaps/"];

const MAX_VALUES: usize = 2_000_000;
const MAX_RESOURCES: usize = 10_000;

/// With the same keys and the same data, only another API server's key can turn up.
const RECOUNT_INTERVAL: Duration = HOUR.saturating_mul(6);

#[derive(Default)]
pub struct Census {
    last: Option<Count>,
    /// The directories in etcd that have held an encrypted value.
    encrypted: BTreeSet<String>,
}

/// The last count, and what tells when the next is due.
struct Count {
    tally: Tally,
    /// The config's time of change and fingerprint.
    config: (Option<SystemTime>, Vec<u8>),
    /// As the count began.
    counted: Header,
    /// At the last look.
    revision: u64,
    ended: Instant,
    took: Duration,
}

impl Census {
    /// Counts again only if the last count may be out of date. `now` is from etcd's latest reply.
    pub async fn update(&mut self, path: &Path, client: &Client, now: Header) -> Result<Tally, Error> {
        let (keys, file) = (Keys::load(path).await?, path.to_owned());
        let modified = unblock(move || file.metadata().and_then(|file| file.modified()).ok()).await;
        let config = (modified, keys.fingerprint.clone());
        let count = match self.last.take() {
            Some(last) if last.config == config && last.holds_at(now) => {
                Count { revision: now.revision, ..last }
            }
            _ => {
                let began = Instant::now();
                let tally = self.count(client, &keys).await?;
                let ended = Instant::now();
                Count { tally, config, counted: now, revision: now.revision, ended, took: ended - began }
            }
        };
        Ok(self.last.insert(count).tally.clone())
    }

    async fn count(&mut self, client: &Client, keys: &Keys) -> Result<Tally, Error> {
        let (mut tally, mut values) = (Tally::default(), 0);
        let mut start = REGISTRY.as_bytes().to_vec();
        for _ in 0..MAX_RESOURCES {
            let next = client.page(&start, &end_of(REGISTRY), 1).await?;
            let Some(key) = next.entries.first().map(Entry::key).transpose()? else { return Ok(tally) };
            start = match Resource::of(&key) {
                Some(resource) => {
                    self.count_resource(client, keys, resource, &mut tally, &mut values).await?;
                    end_of(resource.prefix)
                }
                None => after(key),
            };
        }
        Err(Error::Failed(format!("etcd holds more than the limit of {MAX_RESOURCES} kinds of resource")))
    }

    async fn count_resource(
        &mut self,
        client: &Client,
        keys: &Keys,
        resource: Resource<'_>,
        tally: &mut Tally,
        values: &mut usize,
    ) -> Result<(), Error> {
        let prefix = resource.prefix;
        let (mut start, mut limit, mut bytes_read) = (prefix.as_bytes().to_vec(), 4, 0);
        let is_wanted = ALWAYS_READ.contains(&prefix) || keys.encrypts(resource);
        while is_wanted || self.encrypted.contains(prefix) || bytes_read < SAMPLE_BYTES {
            let page = match client.page(&start, &end_of(prefix), limit).await {
                // Large values may follow small ones.
                Err(Error::TooLarge(_)) if limit > 1 => {
                    limit = 1;
                    continue;
                }
                page => page?,
            };
            for entry in &page.entries {
                let head = entry.head(HEAD)?;
                tally.add(keys, &entry.key()?, &head);
                if is_encrypted(&head)
                    && !self.encrypted.contains(prefix)
                    && self.encrypted.len() < MAX_RESOURCES
                {
                    self.encrypted.insert(prefix.into());
                }
            }
            let Some(last) = page.entries.last().filter(|_| page.more) else { break };
            let (next, bytes) = (after(last.key()?), page.entries.iter().map(Entry::size).sum::<usize>());
            *values += page.entries.len();
            if next <= start || *values > MAX_VALUES {
                return Err(Error::Failed(format!("etcd lists values without end, or over {MAX_VALUES}")));
            }
            limit = (PAGE_BYTES * limit / bytes.max(1)).clamp(1, MAX_PAGE_LENGTH.min(2 * limit));
            (start, bytes_read) = (next, bytes_read + bytes);
        }
        Ok(())
    }
}

/// The first key after all those in a directory. `0` follows `/`.
fn end_of(directory: &str) -> Vec<u8> {
    format!("{}0", directory.strip_suffix('/').unwrap_or(directory)).into()
}

fn after(key: Vec<u8>) -> Vec<u8> {
    [key, vec![0]].concat()
}

impl Count {
    fn holds_at(&self, now: Header) -> bool {
        let is_restored = now.cluster_id != self.counted.cluster_id || now.revision < self.revision;
        // A fault must clear once the values are rewritten, but counting may take only 1% of the time.
        let pause =
            if self.tally.is_sound() { RECOUNT_INTERVAL } else { (100 * self.took).min(RECOUNT_INTERVAL) };
        !is_restored && (now.revision == self.counted.revision || self.ended.elapsed() < pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::duration::SECOND;

    #[tokio::test(start_paused = true)]
    async fn values_are_counted_again_seldom_but_at_once_after_a_restore() {
        let header = |cluster_id, revision| Header { cluster_id, member_id: 1, revision };
        let keys = Keys::parse("e.yaml".as_ref(), "resources: []").unwrap();
        for (case, is_faulty, now, seconds, holds) in [
            ("sound and busy", false, header(1, 90), 3600, true),
            ("sound, hours later", false, header(1, 90), 6 * 3600, false),
            ("an older snapshot", false, header(1, 49), 0, false),
            ("a new cluster id", false, header(2, 90), 0, false),
            ("faulty, just counted", true, header(1, 90), 99, true),
            ("faulty and written to", true, header(1, 90), 100, false),
        ] {
            let mut tally = Tally::default();
            tally.add(
                &keys,
                b"/registry/secrets/a",
                if is_faulty { b"k8s:enc:aescbc:v1:k:" } else { b"k8s\0" },
            );
            let (config, ended) = (Default::default(), Instant::now());
            let count = Count { tally, config, counted: header(1, 10), revision: 50, ended, took: SECOND };
            tokio::time::advance(seconds * SECOND).await;
            assert_eq!(count.holds_at(now), holds, "{case}");
        }
    }
}
