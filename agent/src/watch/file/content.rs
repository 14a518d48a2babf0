//! What a file holds: whether it is whole, whether it is secret, and when its certificates end.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;

const BEGIN: &str = "-----BEGIN ";

const CERTIFICATE_LABELS: [&str; 2] = ["CERTIFICATE", "TRUSTED CERTIFICATE"];

/// The second is a kubeconfig's.
const KEY_MARKS: [&str; 2] = ["PRIVATE KEY-----", "client-key-data"];

/// Keys of azure.json, clouds.yaml, cloud.conf, openrc and AWS's credentials, in lower case.
const CREDENTIAL_MARKS: [&str; 6] = [
    "aadclientsecret",
    "credential_secret",
    "credential-secret",
    "password",
    "aws_secret_access_key",
    "encryptionconfig",
];

pub fn looks_like_credentials(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let lower = text.to_lowercase();
    KEY_MARKS.iter().any(|mark| text.contains(mark))
        || CREDENTIAL_MARKS.iter().any(|mark| lower.contains(mark))
}

pub struct Content {
    pub bytes: Vec<u8>,
    pub is_pem: bool,
    pub holds_key: bool,
    /// The certificate with whose end the file stops being of use.
    pub first_to_matter: Option<Certificate>,
}

/// One block of PEM.
pub struct Block<'a> {
    /// Such as `CERTIFICATE`.
    pub label: &'a str,
    pub der: Vec<u8>,
    /// The number of its first line.
    line: usize,
}

/// A text, split into its blocks of PEM and all other lines.
#[derive(Default)]
pub struct Pem<'a> {
    pub blocks: Vec<Block<'a>>,
    pub other_lines: Vec<&'a str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    pub subject: String,
    pub ends: Timestamp,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Root,
    Intermediate,
    Leaf,
}

impl Content {
    /// The error completes a sentence about the file, and quotes none of it.
    pub fn parse(bytes: Vec<u8>) -> anyhow::Result<Self> {
        let text = String::from_utf8_lossy(&bytes);
        ensure!(!text.trim().is_empty(), "is empty");
        let blocks = Pem::parse(&text).context("is not whole PEM")?.blocks;
        let read = |block: &Block| certificate(&block.der).with_context(|| damaged(block.line));
        let certificates = blocks.iter().filter(|block| CERTIFICATE_LABELS.contains(&block.label)).map(read);
        let mut certificates = certificates.collect::<Result<Vec<_>, _>>().context("is not whole PEM")?;
        // A file may also be one certificate in DER.
        certificates.extend(certificate(&bytes));
        Ok(Self {
            is_pem: !blocks.is_empty(),
            holds_key: KEY_MARKS.iter().any(|mark| text.contains(mark)),
            first_to_matter: first_to_matter(certificates),
            bytes,
        })
    }
}

impl<'a> Pem<'a> {
    pub fn parse(text: &'a str) -> anyhow::Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let mut lines = text.lines().map(str::trim_end).zip(1..);
        let mut pem = Self::default();
        while let Some((line, number)) = lines.next() {
            // OpenPGP's armour only looks like PEM.
            let Some(label) = line.strip_prefix(BEGIN).filter(|label| !label.starts_with("PGP ")) else {
                let cut_short = !text.ends_with('\n') && lines.clone().next().is_none() && !line.is_empty();
                if cut_short && BEGIN.starts_with(line) && (!pem.blocks.is_empty() || number == 1) {
                    bail!("line {number} is cut short");
                }
                pem.other_lines.push(line);
                continue;
            };
            let end = format!("-----END {label}");
            let mut body = String::new();
            loop {
                match lines.next() {
                    None => bail!("the block at line {number} has no end"),
                    Some((line, _)) if line == end => break,
                    // The headers of an encrypted key.
                    Some((line, _)) if line.contains(':') => pem.other_lines.push(line),
                    Some((line, _)) => body.push_str(line.trim()),
                }
            }
            let der = BASE64_STANDARD.decode(body).ok().with_context(|| damaged(number))?;
            pem.blocks.push(Block { label: label.trim_end_matches('-'), der, line: number });
        }
        Ok(pem)
    }
}

fn damaged(line: usize) -> String {
    format!("the block at line {line} is damaged")
}

fn certificate(der: &[u8]) -> Option<Certificate> {
    let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
    let role = match (parsed.subject() == parsed.issuer(), parsed.is_ca()) {
        (true, _) => Role::Root,
        (false, true) => Role::Intermediate,
        (false, false) => Role::Leaf,
    };
    // 9999-12-31, which stands for "never", may lie beyond the last timestamp.
    let ends = Timestamp::from_second(parsed.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX);
    Some(Certificate { subject: parsed.subject().to_string(), ends, role })
}

/// A bundle of authorities serves until its last one ends. A chain serves until one of its links ends,
/// where a certificate of the same name, or any root for a root, replaces another.
fn first_to_matter(mut certificates: Vec<Certificate>) -> Option<Certificate> {
    let is_chain = certificates.iter().any(|certificate| certificate.role == Role::Leaf);
    certificates.sort_by_key(|certificate| certificate.ends);
    let mut latest = BTreeMap::new();
    for certificate in certificates {
        let link = (is_chain && certificate.role != Role::Root).then(|| certificate.subject.clone());
        latest.insert(link, certificate);
    }
    latest.into_values().min_by_key(|certificate| certificate.ends)
}

#[cfg(test)]
mod tests {
    use super::Role::*;
    use super::*;

    const BLOCK: &str = "-----BEGIN THING-----\r\nProc-Type: 4\r\n\r\nAAAA\r\nAA==\r\n-----END THING-----";

    #[test]
    fn pem_is_refused_wherever_a_block_is_cut() {
        let text = format!("{BLOCK}\n{BLOCK}\n");
        let whole: Vec<_> =
            (0..=text.len()).filter(|&cut| Content::parse(text[..cut].into()).is_ok()).collect();
        assert_eq!(whole, [BLOCK.len(), BLOCK.len() + 1, text.len() - 1, text.len()]);
        for damaged in [BLOCK.replace("AAAA", "AAA"), BLOCK.replace("THING", "CERTIFICATE")] {
            assert!(
                Content::parse(damaged.into())
                    .err()
                    .unwrap()
                    .root_cause()
                    .to_string()
                    .ends_with("line 1 is damaged")
            );
        }
    }

    #[test]
    fn other_files_are_taken_as_they_are() {
        let others: [&[u8]; 4] = [
            b"\x30\x82\xff\0",
            b"a: 1\n---",
            b"ca: |\n  -----BEGIN X-----\n",
            b"-----BEGIN PGP SIGNED MESSAGE-----\n",
        ];
        for bytes in others {
            assert!(!Content::parse(bytes.into()).unwrap().is_pem);
        }
    }

    #[test]
    fn a_bundle_lasts_as_its_best_root_and_a_chain_as_its_weakest_link() {
        let cases: [(&[_], _); 6] = [
            (&[("old", Root, 1), ("new", Root, 9)], 9),
            (&[("new", Intermediate, 9), ("old", Intermediate, 1)], 9),
            (&[("api", Leaf, 2), ("ca", Root, 9)], 2),
            (&[("api", Leaf, 5), ("mid", Intermediate, 3), ("ca", Root, 9)], 3),
            (&[("api", Leaf, 5), ("old", Root, 1), ("new", Root, 9)], 5),
            (&[("api", Leaf, 5), ("api", Leaf, 1), ("ca", Root, 4)], 4),
        ];
        for (file, expected) in cases {
            let certificate = |&(subject, role, ends): &(&str, _, _)| Certificate {
                subject: subject.into(),
                ends: Timestamp::from_second(ends).unwrap(),
                role,
            };
            assert_eq!(
                first_to_matter(file.iter().map(certificate).collect()).unwrap().ends.as_second(),
                expected
            );
        }
    }
}
