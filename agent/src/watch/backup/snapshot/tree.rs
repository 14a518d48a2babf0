//! The summaries of the pages, and the walk that finds those in use.

use std::collections::BTreeMap;

use super::Error;
use super::values::Record;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    Invalid,
    Branch,
    /// Each element is a revision, and they are in order.
    #[default]
    RevisionLeaf,
    OtherLeaf,
}

/// What a bucket is to etcd.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Root,
    /// Maps each revision to a key and its value.
    Key,
    Meta,
    Other,
}

impl Role {
    pub fn of(name: &[u8]) -> Self {
        match name {
            b"key" => Self::Key,
            b"meta" => Self::Meta,
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
pub struct Leaf {
    pub kind: Kind,
    pub overflow: u16,
    /// The highest that it mentions.
    pub revision: u64,
    pub records: Vec<Record>,
    /// Each with its root page, unless it is inline.
    pub buckets: Vec<(Role, Option<u64>)>,
}

impl Leaf {
    pub fn len(&self) -> usize {
        self.records.len() + self.buckets.len()
    }
}

/// Packed, since a database of 8 GiB has two million.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Summary {
    kind: Kind,
    overflow: u16,
    revision: u64,
    /// Its part of `children` or of `records`.
    start: u32,
    length: u16,
}

#[derive(Default)]
pub struct Summaries {
    pages: Vec<Summary>,
    children: Vec<u32>,
    records: Vec<Record>,
    /// By page and element.
    buckets: BTreeMap<(u32, u16), (Role, Option<u64>)>,
}

impl Summaries {
    pub fn add_page(&mut self) {
        self.pages.push(Summary { kind: Kind::Invalid, overflow: 0, revision: 0, start: 0, length: 0 });
    }

    pub fn set_branch(&mut self, id: u64, overflow: u16, children: impl Iterator<Item = u64>) {
        let start = self.children.len();
        self.children.extend(children.map(|child| child.try_into().unwrap_or(u32::MAX)));
        let (start, length) = (start as u32, (self.children.len() - start) as u16);
        if length > 0 {
            self.pages[id as usize] = Summary { kind: Kind::Branch, overflow, revision: 0, start, length };
        }
    }

    pub fn set_leaf(&mut self, id: u64, Leaf { kind, overflow, revision, records, buckets }: Leaf) {
        let (start, length) = (self.records.len() as u32, records.len() as u16);
        self.pages[id as usize] = Summary { kind, overflow, revision, start, length };
        self.records.extend(records);
        self.buckets.extend((0..).map(|index| (id as u32, index)).zip(buckets));
    }

    pub fn records(&self, id: u32) -> &[Record] {
        let page = self.pages[id as usize];
        &self.records[page.start as usize..][..page.length.into()]
    }

    /// In bytes. A B-tree's nodes are about half full.
    pub fn memory(&self) -> usize {
        let buckets = 2 * self.buckets.len() * size_of::<((u32, u16), (Role, Option<u64>))>();
        size_of_val(&*self.pages) + size_of_val(&*self.children) + size_of_val(&*self.records) + buckets
    }
}

pub struct Tree {
    /// The pages that hold the bucket `key`, from the oldest revision to the newest.
    pub leaves: Vec<u32>,
    pub revision: u64,
}

/// Follows every bucket from the root. No page may be reached twice, so there is no loop.
pub fn walk(summaries: &Summaries, root: u64) -> Result<Tree, Error> {
    let mut is_used = vec![false; summaries.pages.len()];
    // A new etcd is at revision 1 before it has stored anything.
    let mut tree = Tree { leaves: Vec::new(), revision: 1 };
    let (mut has_keys, mut last_revision, mut stack) = (false, 0, vec![(Role::Root, root)]);
    while let Some((role, id)) = stack.pop() {
        let damaged = |how: &str| Error::Corrupt(format!("its page tree is damaged: page {id} {how}"));
        let page = *summaries.pages.get(id as usize).ok_or_else(|| damaged("lies beyond the end"))?;
        let span = is_used.get_mut(id as usize..=id as usize + usize::from(page.overflow));
        let span = span.ok_or_else(|| damaged("reaches beyond the end"))?;
        if span.contains(&true) {
            return Err(damaged("is used twice"));
        }
        span.fill(true);
        match (page.kind, role) {
            (Kind::Invalid, _) => return Err(damaged("is not a valid page")),
            (Kind::Branch, _) => {
                let children = &summaries.children[page.start as usize..][..page.length.into()];
                stack.extend(children.iter().rev().map(|&child| (role, child.into())));
            }
            (Kind::OtherLeaf, Role::Key) => return Err(damaged("holds a damaged revision")),
            (Kind::RevisionLeaf, Role::Key) if page.revision < last_revision => {
                return Err(damaged("is out of order"));
            }
            (Kind::RevisionLeaf, Role::Key) => {
                last_revision = page.revision;
                tree.leaves.push(id as u32);
            }
            (Kind::RevisionLeaf | Kind::OtherLeaf, Role::Root | Role::Meta | Role::Other) => {}
        }
        if role != Role::Other {
            tree.revision = tree.revision.max(page.revision);
        }
        for (_, &(inner, root)) in summaries.buckets.range((id as u32, 0)..=(id as u32, u16::MAX)) {
            let inner = if role == Role::Root { inner } else { Role::Other };
            has_keys |= inner == Role::Key;
            match root {
                Some(root) => stack.push((inner, root)),
                None if inner == Role::Key => tree.leaves.push(id as u32),
                None => {}
            }
        }
        // Each page is reached once, so a whole tree never has more than this waiting.
        if stack.len() > summaries.pages.len() {
            return Err(damaged("leads to more pages than there are"));
        }
    }
    if has_keys { Ok(tree) } else { Err(Error::corrupt("it is a bbolt database, but not etcd's")) }
}
