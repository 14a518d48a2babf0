//! Keeps memory bounded, whatever servers send and however many sections ask at once.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use url::Url;

use crate::host::lock;

/// This much of a body is read with no share of a budget, so a small reply never waits for a large one.
pub(super) const UNBUDGETED_BYTES: usize = 16 << 10;

/// Each open connection has buffers. The count is per server, so a hung one delays no other.
const MAX_REQUESTS_PER_SERVER: usize = 16;

const MAX_BYTES: usize = 8 << 20;

/// The bytes that all bodies in memory may have together. Tokens never wait for other replies.
static GENERAL_BUDGET: Semaphore = Semaphore::const_new(MAX_BYTES);
static TOKEN_BUDGET: Semaphore = Semaphore::const_new(2 << 20);

/// How large the body of a successful reply may be.
#[derive(Clone, Copy)]
pub struct Limit {
    pub(super) bytes: usize,
    budget: &'static Semaphore,
}

impl Limit {
    /// For a status, one small object, or an acknowledgement.
    pub const SMALL: Self = Self::kib(64);

    /// For a login. The catalog of a large OpenStack cloud has a few hundred KiB.
    pub const TOKEN: Self = Self { bytes: 1 << 20, budget: &TOKEN_BUDGET };

    /// At most 8 MiB.
    pub const fn kib(kib: usize) -> Self {
        assert!(kib << 10 <= MAX_BYTES);
        Self { bytes: kib << 10, budget: &GENERAL_BUDGET }
    }

    pub const fn mib(mib: usize) -> Self {
        Self::kib(mib << 10)
    }

    /// Waits until `bytes` more fit in memory.
    pub(super) async fn reserve(self, bytes: usize) -> Option<SemaphorePermit<'static>> {
        self.budget.acquire_many(bytes as u32).await.ok()
    }
}

impl Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.bytes % (1 << 20) {
            0 => write!(f, "{} MiB", self.bytes >> 20),
            _ => write!(f, "{} KiB", self.bytes >> 10),
        }
    }
}

/// Waits until the server of `url` may get one more request.
pub(super) async fn request_permit(url: &Url) -> Option<OwnedSemaphorePermit> {
    static SERVERS: Mutex<BTreeMap<String, Arc<Semaphore>>> = Mutex::new(BTreeMap::new());
    let server = {
        let mut servers = lock(&SERVERS);
        servers.retain(|_, server| Arc::strong_count(server) > 1);
        let entry = servers.entry(url.origin().ascii_serialization());
        entry.or_insert_with(|| Arc::new(Semaphore::new(MAX_REQUESTS_PER_SERVER))).clone()
    };
    server.acquire_owned().await.ok()
}

/// Names the limit that `json` exceeds. Once parsed, `{}` can take a hundred times the size of its text.
/// A page of 1,000 ports or NICs has about 10,000 objects and 60,000 values.
pub(super) fn exceeded_by(json: &[u8]) -> Option<&'static str> {
    let (mut depth, mut objects, mut values, mut bytes) = (0, 0, 0, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                    bytes.next();
                }
            }
            b'{' => (depth, objects) = (depth + 1, objects + 1),
            b'[' => (depth, values) = (depth + 1, values + 1),
            b'}' | b']' => depth -= 1,
            b',' => values += 1,
            _ => {}
        }
        match (depth, objects, values) {
            (128.., _, _) => return Some("128 levels"),
            (_, 30_001.., _) => return Some("30,000 objects"),
            (_, _, 200_001..) => return Some("200,000 values"),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_structure_counts_towards_the_limits_on_json() {
        for (json, exceeded) in [
            ("[".repeat(128), Some("128 levels")),
            ("{},".repeat(30_001), Some("30,000 objects")),
            ("0,".repeat(200_001), Some("200,000 values")),
            ("{},".repeat(30_000), None),
            (format!(r#"["\"{}"]"#, "{,[".repeat(300_000)), None),
            (format!(r#"["\\",{}"#, "[".repeat(200)), Some("128 levels")),
        ] {
            assert_eq!(exceeded_by(json.as_bytes()), exceeded, "{}", &json[..20]);
        }
    }
}
