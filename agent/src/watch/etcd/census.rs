//! Counts the stored secrets that the API server has no key for.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::keys::{HEAD, Keys};
use crate::duration::HOUR;
use crate::host::unblock;
use crate::remote::Error;
use crate::remote::etcd::{Client, Entry, Header};

/// The API server's secrets lie between these two keys.
const FIRST: &[u8] = b"/registry/secrets/";
const END: &[u8] = b"/registry/secrets0";

/// etcd cannot send a part of a value, and one secret may take a megabyte. So a page is sized by the last.
const PAGE_BYTES: usize = 256 << 10;
const LARGEST_PAGE: usize = 250;

const MOST_SECRETS: usize = 2_000_000;
const MOST_NAMES: usize = 8;

/// With the same keys and the same data, only another API server's key can turn up.
const ROUTINE: Duration = HOUR.saturating_mul(6);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    pub keys: Keys,
    pub secrets: usize,
    /// How many secrets need each key that is not among `keys`.
    pub lacking: BTreeMap<String, usize>,
}

/// The last count, and what tells when the next is due.
pub struct Census {
    pub tally: Tally,
    modified: Option<SystemTime>,
    /// As the count began.
    counted: Header,
    /// At the last look.
    revision: u64,
    ended: Instant,
    took: Duration,
}

impl Census {
    /// Counts again only if `last` may be out of date. `now` is etcd's latest word.
    pub async fn update(
        last: Option<Self>,
        path: &Path,
        client: &Client,
        now: Header,
    ) -> Result<Self, Error> {
        let path = path.to_owned();
        let read = move || (path.metadata().and_then(|file| file.modified()).ok(), Keys::load(&path));
        let (modified, keys) = unblock(read).await;
        let keys = keys?;
        match last {
            Some(last) if (last.modified, &last.tally.keys) == (modified, &keys) && last.holds_at(now) => {
                Ok(Self { revision: now.revision, ..last })
            }
            _ => {
                let began = Instant::now();
                let tally = count(client, keys).await?;
                let (ended, revision) = (Instant::now(), now.revision);
                Ok(Self { tally, modified, counted: now, revision, ended, took: ended - began })
            }
        }
    }

    fn holds_at(&self, now: Header) -> bool {
        let is_restored = now.cluster_id != self.counted.cluster_id || now.revision < self.revision;
        // A fault must clear once the secrets are rewritten, but counting may take only 1% of the time.
        let pause = if self.tally.lacking.is_empty() { ROUTINE } else { (100 * self.took).min(ROUTINE) };
        !is_restored && (now.revision == self.counted.revision || self.ended.elapsed() < pause)
    }
}

async fn count(client: &Client, keys: Keys) -> Result<Tally, Error> {
    let (mut tally, mut start, mut limit) = (Tally { keys, ..Tally::default() }, FIRST.to_vec(), 4);
    loop {
        let page = match client.page(&start, END, limit).await {
            // Large secrets may follow small ones, and burst the limit on a reply.
            Err(Error::TooLarge(_)) if limit > 1 => {
                limit = 1;
                continue;
            }
            page => page?,
        };
        for entry in &page.entries {
            tally.add(&entry.head(HEAD)?);
        }
        let Some(last) = page.entries.last().filter(|_| page.more) else { return Ok(tally) };
        let next = [last.key()?, vec![0]].concat();
        if next <= start || tally.secrets > MOST_SECRETS {
            return Err(Error::Failed(format!("etcd lists secrets without end, or over {MOST_SECRETS}")));
        }
        let bytes: usize = page.entries.iter().map(Entry::size).sum();
        (start, limit) = (next, (PAGE_BYTES * limit / bytes.max(1)).clamp(1, LARGEST_PAGE.min(2 * limit)));
    }
}

impl Tally {
    fn add(&mut self, head: &[u8]) {
        self.secrets += 1;
        let Some(key) = self.keys.lack(head) else { return };
        let has_room = self.lacking.len() < MOST_NAMES || self.lacking.contains_key(&key);
        *self.lacking.entry(if has_room { key } else { "other keys".into() }).or_default() += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::duration::SECOND;

    #[tokio::test(start_paused = true)]
    async fn secrets_are_counted_again_seldom_but_at_once_after_a_restore() {
        let header = |cluster_id, revision| Header { cluster_id, member_id: 1, revision };
        for (case, is_faulty, now, seconds, holds) in [
            ("sound and busy", false, header(1, 90), 3600, true),
            ("sound, hours later", false, header(1, 90), 6 * 3600, false),
            ("an older snapshot", false, header(1, 49), 0, false),
            ("a new cluster id", false, header(2, 90), 0, false),
            ("faulty, just counted", true, header(1, 90), 99, true),
            ("faulty and written to", true, header(1, 90), 100, false),
        ] {
            let lacking = is_faulty.then(|| ("key".into(), 1)).into_iter().collect();
            let census = Census {
                tally: Tally { lacking, ..Tally::default() },
                modified: None,
                counted: header(1, 10),
                revision: 50,
                ended: Instant::now(),
                took: SECOND,
            };
            tokio::time::advance(seconds * SECOND).await;
            assert_eq!(census.holds_at(now), holds, "{case}");
        }
    }

    #[test]
    fn a_tally_keeps_few_names_and_every_count() {
        let mut tally = Tally::default();
        (0..1000).for_each(|number| tally.add(format!("k8s:enc:aescbc:v1:k{number}:").as_bytes()));
        assert_eq!((tally.lacking.len(), tally.lacking.values().sum()), (MOST_NAMES + 1, 1000));
    }
}
