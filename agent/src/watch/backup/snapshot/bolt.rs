//! bbolt's file format. Its numbers are little-endian on every machine that the agent runs on.

use super::Origin;

const MAGIC: u32 = 0xED0C_DAED;
const VERSION: u32 = 2;

/// bbolt takes the page size of the machine that made the file.
const PAGE_SIZES: [usize; 5] = [4 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10];

const HEADER_LENGTH: usize = 16;
const ELEMENT_LENGTH: usize = 16;

pub const BRANCH: u16 = 1;
pub const LEAF: u16 = 2;

/// Pages 0 and 1 each hold one.
#[derive(Clone, Copy)]
pub struct Meta {
    pub page_size: usize,
    /// The page of the bucket that holds all other buckets.
    pub root: u64,
    /// The high-water mark: no page from this one on is in use.
    pub page_count: u64,
    transaction: u64,
    pub origin: Origin,
}

impl Meta {
    /// The newer of the two that is valid, which is how bbolt chooses.
    pub fn find(file: &[u8]) -> Option<Self> {
        let first = Self::parse(file);
        let second = PAGE_SIZES.into_iter().find_map(|size| {
            let fits =
                |meta: &Self| meta.page_size == size && first.is_none_or(|first| first.page_size == size);
            Self::parse(file.get(size..)?).filter(fits)
        });
        // For a snapshot, bbolt writes one meta twice, and lowers the second one's transaction by one. An empty
        // commit, as when etcd stops, leaves the same, but a database in use has its even transactions on page 0.
        let are_twins = first.zip(second).is_some_and(|(first, second)| {
            (first.root, first.page_count) == (second.root, second.page_count)
                && first.transaction.checked_sub(1) == Some(second.transaction)
        });
        let newer = second.into_iter().chain(first).max_by_key(|meta| meta.transaction)?;
        let origin = match (are_twins, newer.transaction % 2) {
            (false, _) => Origin::Copy,
            (true, 0) => Origin::Either,
            (true, _) => Origin::Snapshot,
        };
        Some(Self { origin, ..newer })
    }

    fn parse(page: &[u8]) -> Option<Self> {
        let meta = page.get(HEADER_LENGTH..)?;
        let page_size = u32_at(meta, 8)? as usize;
        let is_valid = (u32_at(meta, 0)?, u32_at(meta, 4)?) == (MAGIC, VERSION)
            && u64_at(meta, 56)? == checksum(&meta[..56])
            && PAGE_SIZES.contains(&page_size);
        let (root, page_count, transaction) = (u64_at(meta, 16)?, u64_at(meta, 40)?, u64_at(meta, 48)?);
        is_valid.then_some(Self { page_size, root, page_count, transaction, origin: Origin::Copy })
    }

    pub fn size(self) -> u64 {
        self.page_count.saturating_mul(self.page_size as u64)
    }
}

/// Whether a meta page or one of the pages after them looks like bbolt's, however damaged the rest is.
pub fn has_traces(file: &[u8]) -> bool {
    let is_meta = |start: usize| u32_at(file, start + HEADER_LENGTH) == Some(MAGIC);
    let has_own_id = |id: usize| u64_at(file, id * PAGE_SIZES[0]) == Some(id as u64);
    is_meta(0) || PAGE_SIZES.into_iter().any(is_meta) || (2..64).any(has_own_id)
}

/// FNV-1a.
pub fn checksum(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |sum, &byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// A page's header and its table of elements.
pub struct Page<'a> {
    pub id: u64,
    pub flags: u16,
    /// How many more pages it covers. Those have no header.
    pub overflow: u32,
    table: &'a [[u8; ELEMENT_LENGTH]],
}

/// A key and its value, which follow each other.
#[derive(Clone, Copy)]
pub struct Element {
    /// From the start of the page.
    pub offset: u64,
    pub key_length: u32,
    pub value_length: u32,
    pub is_bucket: bool,
}

impl<'a> Page<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, rest) = bytes.split_first_chunk::<HEADER_LENGTH>()?;
        let table = rest.as_chunks().0.get(..u16_at(header, 10)?.into())?;
        Some(Self { id: u64_at(header, 0)?, flags: u16_at(header, 8)?, overflow: u32_at(header, 12)?, table })
    }

    /// Of a branch.
    pub fn children(&self) -> impl Iterator<Item = u64> {
        self.table.iter().filter_map(|element| u64_at(element, 8))
    }

    /// Of a leaf. `None` unless they follow the table and each other, within `length` bytes.
    pub fn elements(&self, length: u64) -> Option<Vec<Element>> {
        let mut elements = Vec::with_capacity(self.table.len());
        let mut end = (HEADER_LENGTH + self.table.len() * ELEMENT_LENGTH) as u64;
        for (index, entry) in self.table.iter().enumerate() {
            let offset = (HEADER_LENGTH + index * ELEMENT_LENGTH) as u64 + u64::from(u32_at(entry, 4)?);
            let element = Element {
                offset,
                key_length: u32_at(entry, 8)?,
                value_length: u32_at(entry, 12)?,
                is_bucket: entry[0] & 1 != 0,
            };
            if offset < end {
                return None;
            }
            end = offset + u64::from(element.key_length) + u64::from(element.value_length);
            elements.push(element);
        }
        (end <= length).then_some(elements)
    }
}

impl Element {
    /// Its key, and as much of its value as `bytes` holds. They begin at the key.
    pub fn split(self, bytes: &[u8]) -> Option<(&[u8], &[u8])> {
        let (key, rest) = bytes.split_at_checked(self.key_length as usize)?;
        Some((key, &rest[..rest.len().min(self.value_length as usize)]))
    }
}

pub enum Bucket<'a> {
    Root(u64),
    /// A small bucket's one leaf is stored in its parent.
    Inline(&'a [u8]),
}

impl<'a> Bucket<'a> {
    pub fn parse(value: &'a [u8]) -> Option<Self> {
        let leaf = value.get(16..)?;
        u64_at(value, 0).map(|root| if root == 0 { Self::Inline(leaf) } else { Self::Root(root) })
    }
}

pub fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
