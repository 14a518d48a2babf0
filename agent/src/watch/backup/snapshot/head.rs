//! What the first bytes of a file say about it.

use std::cell::Cell;
use std::io::Read;

use super::bolt::{self, Meta};
use super::{Error, unpack};

/// Holds both meta pages of a database with pages of 4 KiB.
pub const LENGTH: usize = 16 << 10;

/// A failed request or command leaves a few lines. Longer text may be an export that only mentions an error.
const MAX_ERROR_LENGTH: usize = 4 << 10;

const ERROR_WORDS: [&str; 10] = [
    "error",
    "fail",
    "denied",
    "forbidden",
    "unauthorized",
    "not found",
    "expired",
    "unavailable",
    "bad gateway",
    "http/1.",
];

/// Even the snapshot of an empty etcd is larger, however it is packed.
const MIN_BACKUP_LENGTH: usize = 128;

/// Formats that may hold a good snapshot. Each has a mark at an offset.
const UNREAD_FORMATS: [(&str, usize, &[u8]); 15] = [
    ("xz", 0, b"\xfd7zXZ\0"),
    ("bzip2", 4, b"1AY&SY"),
    ("lz4", 0, b"\x04\x22\x4d\x18"),
    ("compress (.Z)", 0, b"\x1f\x9d"),
    ("7z", 0, b"7z\xbc\xaf"),
    ("tar", 257, b"ustar"),
    ("SQLite", 0, b"SQLite format 3"),
    ("age", 0, b"age-encryption.org/"),
    ("age", 0, b"-----BEGIN AGE"),
    ("OpenSSL-encrypted", 0, b"Salted__"),
    ("Ansible Vault", 0, b"$ANSIBLE_VAULT"),
    ("PGP (gpg)", 0, b"-----BEGIN PGP MESSAGE"),
    ("nested gzip", 0, b"\x1f\x8b\x08"),
    ("nested zip", 0, b"PK\x03\x04"),
    ("nested zstd", 0, b"\x28\xb5\x2f\xfd"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Head {
    /// A database that is not compressed. The file must have at least this size.
    Database { size: u64 },
    /// Plainly no backup, and why.
    Junk(&'static str),
    /// No snapshot, but perhaps another kind of backup.
    Text,
    /// Compressed, encrypted or unknown.
    Other,
}

impl Head {
    /// Looks inside a compressed file too, since a failed pipe leaves a good archive of nothing.
    pub fn of_file(bytes: &[u8]) -> Self {
        if let Some(meta) = Meta::find(bytes) {
            return Self::Database { size: meta.size() };
        }
        let mut content = Vec::new();
        let mut is_read = false;
        // Only the start is at hand, so an error after it means nothing.
        let _ = unpack::unpack(&mut &bytes[..], &Cell::new(0), &mut |inner| {
            is_read = inner.take(LENGTH as u64).read_to_end(&mut content).is_ok();
            Err(Error::Interrupted(String::new()))
        });
        if is_read { Self::of_content(&content) } else { Self::Other }
    }

    fn of_content(bytes: &[u8]) -> Self {
        if bytes.is_empty() {
            return Self::Junk("it is empty");
        }
        if bytes.iter().all(|&byte| byte == 0) {
            return Self::Junk("it begins with nothing but zeros");
        }
        let Some(text) = as_text(bytes).filter(|text| format(bytes).is_none() && !is_encoded(text)) else {
            return Self::Other;
        };
        let text = text.trim_start_matches('\u{feff}').trim_start().to_lowercase();
        if text.starts_with('<') {
            Self::Junk("it is an HTML or XML page")
        } else if text.len() < MAX_ERROR_LENGTH && ERROR_WORDS.iter().any(|word| text.contains(word)) {
            Self::Junk("it is an error message")
        } else {
            Self::Text
        }
    }
}

/// Says what a file is, if its content does not begin with a valid meta page.
pub(super) fn not_a_database(start: &[u8]) -> Error {
    let damaged = |why| Error::Corrupt(format!("it does not begin as an etcd snapshot does: {why}"));
    let unread =
        |format| Error::Unsupported(format!("its format is {format}, which the agent does not read"));
    match (format(start), Head::of_content(&start[..start.len().min(LENGTH)])) {
        (Some(format), _) => unread(format),
        (None, Head::Junk(why)) => damaged(why),
        (None, Head::Text) => damaged("it is text"),
        _ if bolt::has_traces(start) => damaged("both of its meta pages are damaged"),
        _ if start.len() < MIN_BACKUP_LENGTH => damaged("it is too short"),
        _ => unread("unknown, and perhaps encrypted"),
    }
}

fn format(start: &[u8]) -> Option<&'static str> {
    // A packet with a session key: its tag, its length in one or two bytes, and its version.
    if matches!(start, [0x84 | 0x8c | 0xc1 | 0xc3, _, 3..=6, ..] | [0x85 | 0xc1, _, _, 3 | 6, ..]) {
        return Some("PGP (gpg)");
    }
    let has_mark =
        |offset: usize, mark: &[u8]| start.get(offset..).is_some_and(|rest| rest.starts_with(mark));
    UNREAD_FORMATS.into_iter().find(|(_, offset, mark)| has_mark(*offset, mark)).map(|(name, ..)| name)
}

/// In UTF-8, in an older encoding of one byte, or in UTF-16 with its mark.
fn as_text(bytes: &[u8]) -> Option<String> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let is_binary = |c: char| c.is_ascii_control() && !c.is_ascii_whitespace() && c != '\x1b';
    let is_mostly_ascii = 2 * text.chars().filter(char::is_ascii).count() > text.chars().count();
    (is_mostly_ascii && !text.contains(is_binary)).then(|| text.into_owned())
}

/// Base64 or hex, as `openssl enc -a` and sops write an encrypted file.
fn is_encoded(text: &str) -> bool {
    let is_digit = |c: &char| c.is_ascii_alphanumeric() || "+/=\r\n".contains(*c);
    text.len() >= MAX_ERROR_LENGTH && text.chars().skip(MIN_BACKUP_LENGTH).all(|c| is_digit(&c))
}

#[cfg(test)]
mod tests {
    use super::super::sample::usual;
    use super::super::tests::gzip;
    use super::*;

    fn noise() -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(1);
        (0..LENGTH).map(|_| random.u8(..)).collect()
    }

    #[test]
    fn only_what_is_plainly_no_backup_is_junk() {
        let page = Head::Junk("it is an HTML or XML page");
        let error = Head::Junk("it is an error message");
        for (bytes, expected) in [
            (usual()[..LENGTH].to_vec(), Head::Database { size: 32768 }),
            (gzip(&usual()), Head::Other),
            (gzip(&noise())[..9000].to_vec(), Head::Other),
            (noise(), Head::Other),
            (b"QUJD\n".repeat(999), Head::Other),
            (b"x".to_vec(), Head::Text),
            (b"kind: Pod\nreason: Error\n".repeat(500), Head::Text),
            (b"\xef\xbb\xbf\r\n<?xml version='1.0'?><Error/>".to_vec(), page),
            (b"<html>Acc\xe8s</html>".to_vec(), page),
            (b"\xff\xfe<\0h\0t\0m\0l\0>\0".to_vec(), page),
            (gzip(b"<!DOCTYPE html>"), page),
            (br#"{"error": {"code": 401}}"#.to_vec(), error),
            (b"403 Forbidden".to_vec(), error),
            (gzip(b""), Head::Junk("it is empty")),
            (vec![0; LENGTH], Head::Junk("it begins with nothing but zeros")),
        ] {
            assert_eq!(Head::of_file(&bytes), expected, "{}", bytes[..bytes.len().min(30)].escape_ascii());
        }
    }

    #[test]
    fn a_format_that_is_not_read_is_named_and_is_not_damage() {
        let mut no_meta = usual();
        no_meta[40] ^= 1;
        no_meta[4096 + 40] ^= 1;
        for (bytes, is_damage, words) in [
            ([b"\x8c\x0d\x04\x09".into(), noise()].concat(), false, "gpg"),
            ([b"\x85\x01\x8c\x03".into(), noise()].concat(), false, "gpg"),
            ([b"\x1f\x9d\x90".into(), noise()].concat(), false, ".Z"),
            (noise(), false, "unknown"),
            (noise()[..20].to_vec(), true, "too short"),
            (no_meta, true, "meta pages"),
            (b"snapshot saved".to_vec(), true, "text"),
        ] {
            let error = not_a_database(&bytes);
            assert!(
                matches!(error, Error::Corrupt(_)) == is_damage && error.to_string().contains(words),
                "{error}"
            );
        }
    }
}
