//! Finds out which gateways do not answer.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::duration::SECOND;
use crate::host::netlink::Hop;
use crate::host::netlink::neighbour::{self, Neighbour, State};
use crate::host::unblock;

/// The kernel gives up after three requests, a second apart. Under steady traffic it starts again
/// at once, so that the entry is hardly ever seen to have failed.
const RESOLVING_TAKES: Duration = Duration::from_secs(4);

/// The kernel waits five seconds before it asks a gateway that has answered before.
const VERIFYING_TAKES: Duration = Duration::from_secs(10);

/// The kernel can keep a failed entry for good. With no traffic since, it no longer says much.
const FAILURE_COUNTS_FOR: Duration = Duration::from_secs(600);

/// When to make the kernel resolve a gateway.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ask {
    Never,
    IfFailed,
    Always,
}

pub struct Gateways {
    /// Whether there is only one look, which must therefore wait for every answer.
    only_look: bool,
    watched: BTreeMap<Hop, Ask>,
    dead: BTreeSet<Hop>,
}

impl Gateways {
    pub fn new(only_look: bool) -> Self {
        Self { only_look, watched: BTreeMap::new(), dead: BTreeSet::new() }
    }

    pub fn dead(&self) -> &BTreeSet<Hop> {
        &self.dead
    }

    pub fn needs_asking(&self) -> bool {
        let needs = |(hop, ask): (&Hop, &Ask)| match ask {
            Ask::Never => false,
            Ask::IfFailed => self.dead.contains(hop),
            Ask::Always => true,
        };
        self.watched.iter().any(needs)
    }

    pub fn has_changed(&self, neighbour: &Neighbour) -> bool {
        self.watched.contains_key(&neighbour.hop)
            && is_silent(neighbour) != self.dead.contains(&neighbour.hop)
    }

    pub async fn probe(&mut self, watched: BTreeMap<Hop, Ask>) -> io::Result<()> {
        self.watched = watched;
        let max_wait = if self.only_look { VERIFYING_TAKES } else { RESOLVING_TAKES };
        let mut entries = read(self.watched.clone()).await?;
        // Only the time between asking and reading counts, so that a stall never cuts the kernel short.
        let (asked, mut waited, mut gap) = (Instant::now(), Duration::ZERO, Duration::from_millis(20));
        loop {
            let failed = entries.values().filter(|entry| entry.state == State::Failed);
            self.dead.extend(failed.map(|entry| entry.hop));
            let is_open = |entry: &Neighbour| match entry.state {
                State::Resolving => !self.dead.contains(&entry.hop),
                State::Verifying => self.only_look && self.watched.get(&entry.hop) == Some(&Ask::Always),
                _ => false,
            };
            if !entries.values().any(is_open) || waited > max_wait {
                break;
            }
            sleep(gap).await;
            (waited, gap) = (asked.elapsed(), SECOND.min(gap * 2));
            // A host with over 128 neighbours soon deletes a failed entry, so one that is gone keeps its last state.
            entries.retain(|_, entry| is_silent(entry));
            entries.extend(read(self.watched.keys().map(|&hop| (hop, Ask::Never)).collect()).await?);
        }
        self.dead = entries.into_values().filter(is_silent).map(|entry| entry.hop).collect();
        Ok(())
    }
}

fn is_silent(entry: &Neighbour) -> bool {
    entry.state == State::Resolving || entry.state == State::Failed && entry.age < FAILURE_COUNTS_FOR
}

/// The entries of `gateways`, after asking those that are to be asked.
async fn read(gateways: BTreeMap<Hop, Ask>) -> io::Result<BTreeMap<Hop, Neighbour>> {
    if gateways.is_empty() {
        return Ok(BTreeMap::new());
    }
    unblock(move || {
        let known = entries(&gateways)?;
        let state = |hop| known.get(hop).map(|entry| entry.state);
        let to_ask = gateways.iter().filter(|(hop, ask)| match ask {
            Ask::Never => false,
            Ask::IfFailed => state(hop) == Some(State::Failed),
            Ask::Always => state(hop) != Some(State::Fixed),
        });
        let to_ask: Vec<_> = to_ask.map(|(hop, _)| *hop).collect();
        if to_ask.is_empty() {
            return Ok(known);
        }
        let room = neighbour::capacity() / 2;
        if to_ask.len() > room {
            let why = format!("{} next hops would take more than half of the neighbour table", to_ask.len());
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, why));
        }
        to_ask.into_iter().try_for_each(|hop| neighbour::resolve(hop, known.get(&hop)))?;
        entries(&gateways)
    })
    .await
}

fn entries(gateways: &BTreeMap<Hop, Ask>) -> io::Result<BTreeMap<Hop, Neighbour>> {
    let mut entries = BTreeMap::new();
    neighbour::dump(|entry| {
        if gateways.contains_key(&entry.hop) {
            entries.insert(entry.hop, entry);
        }
    })?;
    Ok(entries)
}
