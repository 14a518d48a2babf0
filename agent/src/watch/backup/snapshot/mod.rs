//! Reads an etcd snapshot once, from start to end, and keeps none of its values.
//!
//! A snapshot is a bbolt database, followed by its SHA-256. Free pages keep their old contents, and
//! only the page tree tells which pages are in use. So each page is summarised as it passes, and the
//! tree is walked over the summaries at the end.

mod bolt;
pub mod head;
mod pages;
#[cfg(any(test, feature = "fuzz"))]
pub mod sample;
#[cfg(test)]
mod tests;
mod tree;
mod unpack;
mod values;
mod window;
mod zip;
mod zstd;

use std::cell::Cell;
use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use self::bolt::Meta;
use self::pages::Pages;
use self::window::Window;
use crate::remote::etcd::encryption::Keys;
use crate::text::bytes;

/// Twice the largest database that etcd advises.
const MAX_SIZE: u64 = 16 << 30;

/// bbolt grows its file 16 MiB at a time, so a copy of it goes on after the last page in use.
const MAX_UNUSED: u64 = 128 << 20;

const HASH_LENGTH: usize = 32;

/// What a whole snapshot holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// Of the database, uncompressed.
    pub size: u64,
    /// A copy of `member/snap/db` has none.
    pub has_hash: bool,
    /// What it is, if it has no hash.
    #[serde(default)]
    pub origin: Origin,
    pub revision: u64,
    pub kube_system: KubeSystem,
    pub secrets: usize,
    /// Live values of any resource.
    pub encrypted: usize,
    /// Names the keys that live values need, and that the encryption config lacks.
    pub unknown_keys: Option<String>,
    /// Names the keys that it has, and that do not open them.
    pub wrong_keys: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KubeSystem {
    Uid(String),
    Absent,
    /// As under an encryption config for `*.*`.
    Unreadable,
}

/// Where a database with no hash comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A copy of `member/snap/db`, which never had a hash.
    #[default]
    Copy,
    /// A snapshot that was cut just where its hash began.
    Snapshot,
    /// The bytes do not tell.
    Either,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bytes are not a whole snapshot.
    #[error("{0}")]
    Corrupt(String),
    /// They may be one, but they are beyond a limit or in an unknown format.
    #[error("{0}")]
    Unsupported(String),
    /// They did not all arrive.
    #[error("{0}")]
    Interrupted(String),
}

impl Error {
    fn corrupt(why: impl Into<String>) -> Self {
        Self::Corrupt(why.into())
    }
}

/// A source wraps its failures in an [`Error`]. So any other I/O error comes from a decompressor.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::corrupt("its compressed data is cut short"),
            _ => Self::Corrupt(format!("its compressed data is damaged ({error})")),
        })
    }
}

/// Reads a plain, gzip, zlib, zip or zstd file, and blocks. With `keys`, it tests each live value.
///
/// `progress` is told how many uncompressed bytes each step took. It may sleep, or stop the read.
pub fn read(
    source: &mut dyn Read,
    keys: Option<&Keys>,
    progress: &mut dyn FnMut(usize) -> Result<(), Error>,
) -> Result<Contents, Error> {
    let read_in_step = Cell::new(0);
    let mut progress = |length| {
        read_in_step.set(0);
        progress(length)
    };
    unpack::unpack(source, &read_in_step, &mut |database| read_database(database, keys, &mut progress))
}

fn read_database(
    source: &mut dyn Read,
    keys: Option<&Keys>,
    progress: &mut dyn FnMut(usize) -> Result<(), Error>,
) -> Result<Contents, Error> {
    let mut window = Window::open(source)?;
    let meta = Meta::find(window.bytes()).ok_or_else(|| head::not_a_database(window.bytes()))?;
    let size = meta.size();
    if size > MAX_SIZE {
        let (size, limit) = (bytes(size), bytes(MAX_SIZE));
        return Err(Error::Unsupported(format!("it claims a size of {size}, and the limit is {limit}")));
    }
    let mut pages = Pages::new(meta, keys);
    loop {
        pages.scan(&window)?;
        progress(window.step().len())?;
        if !window.advance()? {
            break;
        }
        if window.offset() > size + MAX_UNUSED {
            return Err(Error::Corrupt(format!("it goes on far beyond the {} of its database", bytes(size))));
        }
    }
    let length = window.offset() + window.bytes().len() as u64;
    let has_hash = check_end(window, length, meta)?;
    let tree = tree::walk(&pages.summaries, meta.root)?;
    let live = pages.values.live(tree.leaves.iter().rev().map(|&id| pages.summaries.records(id)));
    Ok(Contents {
        size,
        has_hash,
        origin: if length == size { meta.origin } else { Origin::Copy },
        revision: tree.revision,
        kube_system: live.kube_system,
        secrets: live.secrets,
        encrypted: live.encrypted,
        unknown_keys: live.faults.unknown_keys(),
        wrong_keys: live.faults.wrong_keys(),
    })
}

/// Checks the length and the hash, and tells whether there is a hash.
fn check_end(window: Window, length: u64, meta: Meta) -> Result<bool, Error> {
    match (length % meta.page_size as u64) as usize {
        _ if length < meta.size() => {
            Err(Error::Corrupt(format!("it is cut short, at {length} of {} bytes", meta.size())))
        }
        0 => Ok(false),
        HASH_LENGTH if window.ends_with_own_hash() => Ok(true),
        HASH_LENGTH => Err(Error::corrupt("its content does not match its SHA-256")),
        rest => Err(Error::Corrupt(format!("it ends with {rest} bytes that are neither a page nor a hash"))),
    }
}
