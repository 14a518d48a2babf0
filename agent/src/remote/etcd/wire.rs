//! The gateway's JSON. It leaves out every field that is zero, and puts 64-bit numbers in quotes.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::remote::{Error, quote};

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Header {
    #[serde(deserialize_with = "number")]
    pub cluster_id: u64,
    #[serde(deserialize_with = "number")]
    pub member_id: u64,
    #[serde(deserialize_with = "number")]
    pub revision: u64,
}

#[derive(Default, Deserialize)]
pub struct Status {
    pub header: Header,
    #[serde(default, deserialize_with = "number")]
    pub leader: u64,
    #[serde(default, rename = "dbSize", deserialize_with = "number")]
    pub size: u64,
    #[serde(default, rename = "dbSizeInUse", deserialize_with = "number")]
    pub size_in_use: u64,
    #[serde(default)]
    pub(super) errors: Vec<String>,
}

impl Status {
    pub fn has_leader(&self) -> bool {
        self.leader != 0
    }

    /// The alarms of the whole cluster, as in `NOSPACE on member 8e9e05c52164694d`.
    pub fn alarms(&self) -> Vec<String> {
        // Each reads `memberID:10276657743932975437 alarm:NOSPACE`.
        let alarm = |error: &String| {
            let field = |name| error.split_whitespace().find_map(|word| word.strip_prefix(name));
            let member = field("memberID:").and_then(|id| id.parse::<u64>().ok());
            let place = member.map(|id| format!(" on member {id:x}")).unwrap_or_default();
            Some(quote(field("alarm:")?, &[]) + &place)
        };
        self.errors.iter().filter_map(alarm).take(8).collect()
    }
}

#[derive(Deserialize)]
pub struct Range {
    pub header: Header,
    #[serde(default, rename = "kvs")]
    pub entries: Vec<Entry>,
    #[serde(default)]
    pub more: bool,
}

/// Not `Debug`, since the value may be a secret.
#[derive(Deserialize)]
pub struct Entry {
    key: String,
    #[serde(default)]
    value: String,
}

impl Entry {
    pub fn key(&self) -> Result<Vec<u8>, Error> {
        decode(self.key.as_bytes())
    }

    /// About the first `length` bytes of the value. The rest is never decoded.
    pub fn head(&self, length: usize) -> Result<Vec<u8>, Error> {
        let text = self.value.as_bytes();
        decode(text.get(..length.div_ceil(3) * 4).unwrap_or(text))
    }

    /// As it was sent.
    pub fn size(&self) -> usize {
        self.key.len() + self.value.len()
    }
}

#[derive(Deserialize)]
pub(super) struct Members {
    #[serde(default)]
    pub members: Vec<Member>,
}

/// The agent stores it in this form too.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    #[serde(rename = "ID", deserialize_with = "number")]
    pub id: u64,
    #[serde(default)]
    pub name: String,
    #[serde(default, rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(default, rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(default, rename = "isLearner")]
    pub is_learner: bool,
}

impl Member {
    /// One that has never started has no name.
    pub fn label(&self) -> String {
        if self.name.is_empty() { format!("{:x}", self.id) } else { quote(&self.name, &[]) }
    }
}

#[derive(Deserialize)]
pub(super) struct Grant {
    #[serde(rename = "ID", deserialize_with = "number")]
    pub id: u64,
    #[serde(rename = "TTL", deserialize_with = "number")]
    pub seconds: u64,
}

#[derive(Deserialize)]
pub(super) struct Transaction {
    #[serde(default)]
    pub succeeded: bool,
}

#[derive(Deserialize)]
pub(super) struct Refusal {
    pub message: String,
}

pub(super) fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn decode(text: &[u8]) -> Result<Vec<u8>, Error> {
    BASE64_STANDARD.decode(text).map_err(|_| Error::Failed("etcd sent something other than base64".into()))
}

fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    struct Number;
    impl Visitor<'_> for Number {
        type Value = u64;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a number, with or without quotes")
        }

        fn visit_u64<E>(self, number: u64) -> Result<u64, E> {
            Ok(number)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<u64, E> {
            text.parse().map_err(E::custom)
        }
    }
    deserializer.deserialize_any(Number)
}
