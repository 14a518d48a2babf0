//! The types of the values that config keys hold, beside `String`, `bool`, `u32`, `Duration` and `Vec`.

use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use ipnet::IpNet;
use nix::unistd::{Group, User, getegid, geteuid};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

use super::{BadKey, CommandLine, RedactedUrl, require};

// The reader knows the next seven types by name, since they need the place or the spelling of their value.

/// A path. A relative one is relative to the file that names it.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct FilePath(#[serde(deserialize_with = "path_from_bytes")] pub PathBuf);

/// A [`FilePath`] of credentials or of a key. The agent never replaces such a file.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct SecretFile(#[serde(deserialize_with = "path_from_bytes")] pub PathBuf);

/// A [`FilePath`] that the agent writes.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct NewFile(#[serde(deserialize_with = "path_from_bytes")] pub PathBuf);

/// A program and its arguments. [`super::Settings::hook`] adds the time limit.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Command(
    #[serde(deserialize_with = "command_line")]
    #[schemars(with = "Vec<String>")]
    pub(super) Option<CommandLine>,
);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileMode(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct UserId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct GroupId(u32);

/// The config may lie in a directory whose name is not UTF-8, and serde's paths are strings.
fn path_from_bytes<'de, D: Deserializer<'de>>(bytes: D) -> Result<PathBuf, D::Error> {
    Ok(OsString::from_vec(Vec::deserialize(bytes)?).into())
}

fn command_line<'de, D: Deserializer<'de>>(words: D) -> Result<Option<CommandLine>, D::Error> {
    Vec::deserialize(words).map(CommandLine::new)
}

impl FilePath {
    pub(super) fn plain<'de, D: Deserializer<'de>>(value: D) -> Result<PathBuf, D::Error> {
        Self::deserialize(value).map(|path| path.0)
    }
}

pub(super) fn user_id(name: &str) -> anyhow::Result<u32> {
    id(name, || Some(User::from_name(name).ok()??.uid.as_raw()))
}

pub(super) fn group_id(name: &str) -> anyhow::Result<u32> {
    id(name, || Some(Group::from_name(name).ok()??.gid.as_raw()))
}

fn id(name: &str, look_up: impl FnOnce() -> Option<u32>) -> anyhow::Result<u32> {
    // To chown, the highest number means "leave it as it is".
    let id = name.parse().ok().or_else(look_up).filter(|&id| id != u32::MAX);
    id.with_context(|| format!("this host does not know {name:?}; create it, or give a number"))
}

/// A duration that paces a loop or limits a wait, and so cannot be zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Duration")]
pub struct Period(pub Duration);

impl TryFrom<Duration> for Period {
    type Error = anyhow::Error;

    fn try_from(period: Duration) -> anyhow::Result<Self> {
        ensure!(period >= Duration::from_millis(10), "must be at least 10ms");
        Ok(Self(period))
    }
}

/// A URL with no user name or password.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct AnyUrl(#[schemars(with = "String")] pub RedactedUrl);

impl TryFrom<String> for AnyUrl {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        let url = Url::parse(&text).map_err(|error| anyhow!("is not a URL ({error})"))?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "must not hold a user name or a password"
        );
        Ok(Self(url.into()))
    }
}

/// The `http://` or `https://` URL of a server, below which the agent builds its requests. It holds no secret:
/// a user is refused, and a query is dropped.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "AnyUrl")]
pub struct HttpUrl(#[schemars(with = "String")] pub Url);

impl TryFrom<AnyUrl> for HttpUrl {
    type Error = anyhow::Error;

    fn try_from(AnyUrl(url): AnyUrl) -> anyhow::Result<Self> {
        ensure!(matches!(url.scheme(), "http" | "https"), "must begin with http:// or https://");
        let mut url = Url::clone(&url);
        url.set_query(None);
        url.set_fragment(None);
        Ok(Self(url))
    }
}

impl HttpUrl {
    /// For a `key` that names a server, and no path on it.
    pub fn without_path(self, key: &'static str) -> Result<Url, BadKey> {
        require(self.0.path() == "/", key, "takes only a scheme, a host and a port")?;
        Ok(self.0)
    }
}

/// An `http://` or `https://` URL that is never shown. It may hold a user name and a password.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct SecretUrl(#[schemars(with = "String")] pub Url);

impl TryFrom<String> for SecretUrl {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        let text = text.trim().trim_matches(['"', '\'']);
        // The parser would drop line breaks, and join two lines into one URL.
        ensure!(!text.contains(char::is_whitespace), "must be one URL, and nothing else");
        let url = Url::parse(text).map_err(|error| anyhow!("is not a URL ({error})"))?;
        ensure!(matches!(url.scheme(), "http" | "https"), "must begin with http:// or https://");
        Ok(Self(url))
    }
}

impl std::fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("[secret]")
    }
}

/// A network prefix with no host bits.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Prefix(#[schemars(with = "String")] pub IpNet);

impl TryFrom<String> for Prefix {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        let prefix: IpNet =
            text.parse().map_err(|_| anyhow!("{text:?} is not a prefix such as \"100.96.0.0/11\""))?;
        ensure!(prefix == prefix.trunc(), "{prefix} has host bits set; the prefix is {}", prefix.trunc());
        Ok(Self(prefix))
    }
}

/// The owner, group and mode of published files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
}

impl Access {
    pub fn new(owner: Option<UserId>, group: Option<GroupId>, FileMode(mode): FileMode) -> Self {
        let own = Self::own(mode);
        Self { uid: owner.map_or(own.uid, |id| id.0), gid: group.map_or(own.gid, |id| id.0), mode }
    }

    /// The agent's own user and group.
    pub fn own(mode: u32) -> Self {
        Self { uid: geteuid().as_raw(), gid: getegid().as_raw(), mode }
    }

    pub fn of(file: &Metadata) -> Self {
        Self { uid: file.uid(), gid: file.gid(), mode: file.mode() & 0o7777 }
    }
}

/// A program of the operator's, with its arguments and its time limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub command: CommandLine,
    pub timeout: Duration,
}

/// Whom to trust, and which certificate to show. The default trusts the system's CAs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tls {
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    /// Where it is absent, `cert` holds the key too.
    pub key: Option<PathBuf>,
    pub insecure: bool,
}

impl Tls {
    pub fn new(
        ca: Option<FilePath>,
        cert: Option<FilePath>,
        key: Option<SecretFile>,
    ) -> Result<Self, BadKey> {
        require(key.is_none() || cert.is_some(), "key", "needs `cert` beside it")?;
        Ok(Self { cert: cert.map(|cert| cert.0), key: key.map(|key| key.0), ..Self::trusting(ca) })
    }

    pub fn trusting(ca: Option<FilePath>) -> Self {
        Self { ca: ca.map(|ca| ca.0), ..Self::default() }
    }

    pub fn files(&self) -> Vec<PathBuf> {
        [&self.ca, &self.cert, &self.key].into_iter().flatten().cloned().collect()
    }
}
