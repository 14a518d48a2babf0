//! Builds small databases, for the tests and the fuzzer. The end-to-end tests use real ones.

use super::bolt::{self, BRANCH, LEAF};
use crate::remote::etcd::encryption::Keys;

pub const PAGE: usize = 4096;

/// Whether it is a bucket, its key, and its value.
pub type Element = (bool, Vec<u8>, Vec<u8>);

/// Secrets are encrypted, by a provider whose keys have only names.
pub fn keys() -> Keys {
    let text = "resources: [{resources: [secrets], providers: [{kms: {name: new, apiVersion: v2}}, \
                {aescbc: {keys: [{name: k, secret: a2tra2tra2tra2tra2traw==}]}}]}]";
    Keys::parse("e.yaml".as_ref(), text).unwrap()
}

fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    // Protobuf allows a length to be padded.
    let length =
        [0, 7, 14, 21].map(|shift| (bytes.len() >> shift) as u8 & 0x7f | if shift < 21 { 0x80 } else { 0 });
    [&[number << 3 | 2], &length[..], bytes].concat()
}

pub fn revision(main: u8) -> Vec<u8> {
    [&u64::from(main).to_be_bytes()[..], b"_", &[0; 8]].concat()
}

/// `main` is below 128.
pub fn put(main: u8, key: &str, value: &[u8]) -> Element {
    let key = field(1, format!("/registry/{key}").as_bytes());
    (false, revision(main), [key, vec![3 << 3, main], field(5, value)].concat())
}

pub fn delete(main: u8, key: &str) -> Element {
    (false, [revision(main), b"t".into()].concat(), field(1, format!("/registry/{key}").as_bytes()))
}

pub fn kube_system(main: u8, uid: &str, padding: usize) -> Element {
    let metadata = [field(5, uid.as_bytes()), field(12, &vec![b'x'; padding])].concat();
    put(main, "namespaces/kube-system", &[b"k8s\0".into(), field(2, &field(1, &metadata))].concat())
}

pub fn bucket(name: &str, root: u64, inline: &[u8]) -> Element {
    (true, name.into(), [&root.to_le_bytes(), &[0; 8], inline].concat())
}

fn header(flags: u16, count: usize) -> Vec<u8> {
    [&[0; 8], &flags.to_le_bytes()[..], &(count as u16).to_le_bytes(), &[0; 4]].concat()
}

pub fn leaf(elements: &[Element]) -> Vec<u8> {
    let (mut page, mut data) = (header(LEAF, elements.len()), Vec::new());
    for (index, (is_bucket, key, value)) in elements.iter().enumerate() {
        let position = 16 * (elements.len() - index) + data.len();
        page.extend(
            [usize::from(*is_bucket), position, key.len(), value.len()]
                .map(|n| (n as u32).to_le_bytes())
                .concat(),
        );
        data.extend([&key[..], value].concat());
    }
    [page, data].concat()
}

pub fn branch(children: &[u64]) -> Vec<u8> {
    let elements = children.iter().flat_map(|child| [[0; 8], child.to_le_bytes()].concat());
    header(BRANCH, children.len()).into_iter().chain(elements).collect()
}

/// The pages get the ids from 2 on, and the first is the root. There is no hash.
pub fn database(pages: &[Vec<u8>]) -> Vec<u8> {
    let mut file = vec![0; 2 * PAGE];
    for page in pages {
        let start = file.len();
        file.extend(page);
        file.resize(file.len().next_multiple_of(PAGE), 0);
        file[start..][..8].copy_from_slice(&((start / PAGE) as u64).to_le_bytes());
        file[start + 12..][..4].copy_from_slice(&(page.len().div_ceil(PAGE) as u32 - 1).to_le_bytes());
    }
    let page_count = (file.len() / PAGE) as u64;
    set_page_count(&mut file, page_count);
    file
}

pub fn set_page_count(file: &mut [u8], count: u64) {
    let meta = [0x2_ED0C_DAED, PAGE as u64, 2, 0, u64::MAX, count, 1].map(u64::to_le_bytes).concat();
    for start in [16, PAGE + 16] {
        file[start..][..64].copy_from_slice(&[&meta[..], &bolt::checksum(&meta).to_le_bytes()].concat());
    }
}

/// At revision 20, with two live secrets under the key `new`. Old revisions and a free page have others.
pub fn usual() -> Vec<u8> {
    let [old, new] = [b"k8s:enc:kms:v2:old:\xff", b"k8s:enc:kms:v2:new:\xff"];
    let meta = leaf(&[(false, b"finishedCompactRev".into(), revision(20))]);
    database(&[
        leaf(&[bucket("key", 3, &[]), bucket("meta", 0, &meta)]),
        branch(&[6, 4]),
        leaf(&[put(7, "secrets/n/a", new), delete(8, "secrets/n/b"), put(9, "configmaps/n/d", b"k8s\0")]),
        leaf(&[
            kube_system(2, "free", 0),
            put(30, "secrets/n/e", b"k8s:enc:aescbc:v1:k:0123456789abcdef0123456789abcdef"),
        ]),
        leaf(&[
            kube_system(2, "a-a", 5000),
            put(3, "secrets/n/a", old),
            put(4, "secrets/n/b", old),
            put(5, "secrets/n/c", new),
            put(6, "configmaps/n/d", old),
        ]),
    ])
}

/// Reads [`usual`] after some changes. Each is three bytes: an offset, and the byte to put there.
pub fn read_changed(changes: &[u8]) {
    let mut file = usual();
    for &[high, low, byte] in changes.as_chunks().0 {
        let offset = usize::from(u16::from_be_bytes([high, low])) % file.len();
        file[offset] = byte;
    }
    thread_local!(static KEYS: Keys = keys());
    KEYS.with(|keys| drop(super::read(&mut &file[..], Some(keys), &mut |_| Ok(()))));
}
