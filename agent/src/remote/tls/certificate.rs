//! The public facts of an X.509 certificate.

use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use x509_parser::time::ASN1Time;

const MAX_NAME_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Certificate {
    pub subject: String,
    pub issuer: String,
    pub starts: Timestamp,
    pub ends: Timestamp,
    pub is_ca: bool,
    /// The first bytes of its SHA-256, which tell it from its renewal.
    pub fingerprint: u64,
}

impl Certificate {
    pub fn parse(der: &[u8]) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
        // 9999-12-31, which stands for "never", may lie beyond the last timestamp.
        let time = |time: ASN1Time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX);
        let shorten = |name: String| name.chars().take(MAX_NAME_CHARS).collect();
        Some(Self {
            subject: shorten(parsed.subject().to_string()),
            issuer: shorten(parsed.issuer().to_string()),
            starts: time(parsed.validity.not_before),
            ends: time(parsed.validity.not_after),
            is_ca: parsed.is_ca(),
            fingerprint: u64::from_be_bytes(*digest(&SHA256, der).as_ref().first_chunk()?),
        })
    }
}
