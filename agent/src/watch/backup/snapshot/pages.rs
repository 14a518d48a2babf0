//! Summarises every page whose id matches its position, whether it is in use or free.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::vec::IntoIter;

use super::Error;
use super::bolt::{self, Bucket, Element, Meta, Page};
use super::tree::{Kind, Leaf, Role, Summaries};
use super::values::{Revision, Values};
use super::window::Window;
use crate::remote::etcd::encryption::Keys;
use crate::text::bytes;

/// Leaves room for the rest of the agent under the unit's 128 MiB.
const MAX_MEMORY: usize = 80 << 20;

/// In a real file, a few leaves with a few elements each reach beyond the window.
const MAX_WAITING_ELEMENTS: usize = 1 << 16;

pub struct Pages<'a> {
    meta: Meta,
    pub summaries: Summaries,
    pub values: Values<'a>,
    /// By the position of the next element, and the page's id. A free page's `overflow` can cover
    /// pages that have been used again, so those are scanned all the same, and leaves can overlap.
    waiting: BTreeMap<(u64, u64), OpenLeaf>,
    waiting_elements: usize,
}

struct OpenLeaf {
    id: u64,
    elements: Peekable<IntoIter<Element>>,
    leaf: Leaf,
}

impl<'a> Pages<'a> {
    pub fn new(meta: Meta, keys: Option<&'a Keys>) -> Self {
        let (summaries, values) = (Summaries::default(), Values::new(keys));
        Self { meta, summaries, values, waiting: BTreeMap::new(), waiting_elements: 0 }
    }

    pub fn scan(&mut self, window: &Window) -> Result<(), Error> {
        let end = window.offset() + window.step().end as u64;
        while let Some(entry) = self.waiting.first_entry().filter(|entry| entry.key().0 < end) {
            let open = entry.remove();
            self.waiting_elements -= open.elements.len() + open.leaf.len();
            self.read_leaf(open, window);
        }
        for start in window.step().step_by(self.meta.page_size) {
            let id = (window.offset() + start as u64) / self.meta.page_size as u64;
            if id < self.meta.page_count {
                self.summaries.add_page();
                self.read_page(id, &window.bytes()[start..], window);
            }
        }
        if self.summaries.memory() > MAX_MEMORY || self.waiting_elements > MAX_WAITING_ELEMENTS {
            let limit = bytes(MAX_MEMORY as u64);
            return Err(Error::Unsupported(format!(
                "it has more keys than fit in the limit of {limit} of memory"
            )));
        }
        Ok(())
    }

    /// A page that makes no sense gets no summary. That matters only if the tree leads to it.
    fn read_page(&mut self, id: u64, bytes: &[u8], window: &Window) -> Option<()> {
        let page = Page::parse(bytes).filter(|page| page.id == id)?;
        let overflow = u16::try_from(page.overflow).ok()?;
        if page.flags == bolt::BRANCH {
            self.summaries.set_branch(id, overflow, page.children());
        } else if page.flags == bolt::LEAF {
            let elements = page.elements((u64::from(overflow) + 1) * self.meta.page_size as u64)?;
            let leaf = Leaf { overflow, ..Leaf::default() };
            self.read_leaf(OpenLeaf { id, elements: elements.into_iter().peekable(), leaf }, window);
        }
        Some(())
    }

    /// Reads the elements that begin in this step of the window.
    fn read_leaf(&mut self, mut open: OpenLeaf, window: &Window) {
        while let Some(&element) = open.elements.peek() {
            let position = open.id * self.meta.page_size as u64 + element.offset;
            if position >= window.offset() + window.step().end as u64 {
                self.waiting_elements += open.elements.len() + open.leaf.len();
                self.waiting.insert((position, open.id), open);
                return;
            }
            open.elements.next();
            let bytes = &window.bytes()[(position - window.offset()) as usize..];
            if self.read_element(&mut open.leaf, element, bytes).is_none() {
                return;
            }
        }
        self.summaries.set_leaf(open.id, open.leaf);
    }

    fn read_element(&mut self, leaf: &mut Leaf, element: Element, bytes: &[u8]) -> Option<()> {
        let (key, value) = element.split(bytes)?;
        if element.is_bucket {
            leaf.kind = Kind::OtherLeaf;
            return self.read_bucket(leaf, Role::of(key), value);
        }
        // A compaction can remove the newest revision. The bucket `meta` then still tells it.
        if matches!(key, b"finishedCompactRev" | b"scheduledCompactRev") {
            leaf.revision = leaf.revision.max(Revision::parse(value)?.main);
        }
        let is_in_order = |revision: &Revision| revision.main >= leaf.revision;
        match Revision::parse(key).filter(is_in_order) {
            Some(revision)
                if self.values.add(revision, value, element.value_length, &mut leaf.records).is_some() =>
            {
                leaf.revision = revision.main;
            }
            _ => leaf.kind = Kind::OtherLeaf,
        }
        Some(())
    }

    fn read_bucket(&mut self, parent: &mut Leaf, role: Role, value: &[u8]) -> Option<()> {
        let bytes = match Bucket::parse(value)? {
            Bucket::Root(root) => {
                parent.buckets.push((role, Some(root)));
                return Some(());
            }
            Bucket::Inline(bytes) => bytes,
        };
        let page = Page::parse(bytes).filter(|page| page.flags == bolt::LEAF)?;
        let mut leaf = Leaf::default();
        for element in page.elements(bytes.len() as u64)? {
            // bbolt never stores a bucket inline if it holds buckets.
            let element = Some(element).filter(|element| !element.is_bucket)?;
            self.read_element(&mut leaf, element, &bytes[element.offset as usize..])?;
        }
        match role {
            Role::Key if leaf.kind != Kind::RevisionLeaf => return None,
            Role::Key | Role::Meta => parent.revision = parent.revision.max(leaf.revision),
            Role::Root | Role::Other => {}
        }
        if role == Role::Key {
            parent.records = leaf.records;
        }
        parent.buckets.push((role, None));
        Some(())
    }
}
