//! Calls a URL that is itself a secret, as those of Slack and of dead man's switches are.

mod answer;
mod caller;

use std::path::{Path, PathBuf};

pub use answer::{Answer, Failure};
pub use caller::Caller;
use url::Url;

use super::{Error, Secret, tls};
use crate::config::{BadKey, FilePath, Heartbeat, SecretFile, SecretUrl, Tls, bad_key};
use crate::input;

/// PagerDuty's keys have 32 characters.
const MAX_KEY_LENGTH: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    address: Address,
    key_file: Option<PathBuf>,
    tls: Tls,
}

#[derive(Clone, Debug, PartialEq)]
enum Address {
    Given(SecretUrl),
    InFile(PathBuf),
}

impl Webhook {
    pub fn new(
        url: Option<SecretUrl>,
        url_file: Option<SecretFile>,
        ca: Option<FilePath>,
    ) -> Result<Self, BadKey> {
        let address = match (url, url_file) {
            (Some(url), None) => Address::Given(url),
            (None, Some(file)) => Address::InFile(file.0),
            (None, None) => return Err(bad_key("url", "is missing; give it, or `url_file`")),
            (Some(_), Some(_)) => return Err(bad_key("url_file", "cannot be given beside `url`")),
        };
        Ok(Self { address, key_file: None, tls: Tls::trusting(ca) })
    }

    pub fn with_key(self, key_file: Option<SecretFile>) -> Self {
        Self { key_file: key_file.map(|file| file.0), ..self }
    }

    pub fn of_heartbeat(Heartbeat { url, url_file, ca, .. }: &Heartbeat) -> Result<Self, BadKey> {
        Self::new(url.clone(), url_file.clone(), ca.clone())
    }

    /// Reads its files, and so blocks.
    pub fn validate(&self) -> Result<(), Error> {
        self.read().map(drop)
    }

    fn read(&self) -> Result<(Url, Option<Secret>, rustls::ClientConfig), Error> {
        let tls = tls::load(&self.tls)?;
        let url = match &self.address {
            Address::Given(url) => url.0.clone(),
            Address::InFile(path) => {
                let url = SecretUrl::try_from(input::read_secret(path)?.expose().to_owned());
                url.map_err(|why| Error::Failed(format!("what {} holds {why}", path.display())))?.0
            }
        };
        if url.scheme() == "https" && self.tls.ca.is_none() {
            // Now, and not at the first page: that may be about this disk.
            tls::system_roots();
        }
        Ok((url, self.key_file.as_deref().map(read_key).transpose()?, tls))
    }
}

fn read_key(path: &Path) -> Result<Secret, Error> {
    let text = input::read_secret(path)?;
    let key = text.expose().trim().trim_matches(['"', '\'']);
    let is_valid = (1..=MAX_KEY_LENGTH).contains(&key.len())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let invalid =
        || Error::Failed(format!("{} must hold an integration key, and nothing else", path.display()));
    is_valid.then(|| key.into()).ok_or_else(invalid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_read_as_people_save_it_and_is_never_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            read_key(file.path())
        };
        for bytes in [&b"R0ab"[..], b"\xef\xbb\xbfR0ab\r\n", b" \"R0ab\"\n", b"\xff\xfeR\x000\0a\0b\0"] {
            assert_eq!(read(bytes).unwrap().expose(), "R0ab");
        }
        for bytes in [&b""[..], b"KEY=R0ab", b"R0ab\nR0ab", b"https://events.example/R0ab"] {
            assert!(!read(bytes).unwrap_err().to_string().contains("R0ab"));
        }
    }
}
