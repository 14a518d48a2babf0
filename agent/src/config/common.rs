//! Groups of keys that several sections have.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::{Group, User, getegid, geteuid};
use serde::{Deserialize, Serialize};

use super::Error;
use super::table::{Origin, Table, Value};
use super::value::{FromValue, Period};

impl Table {
    pub fn period(&self, key: &str, default: Duration) -> Result<Duration, Error> {
        Ok(self.or(key, Period(default))?.0)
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
    /// The agent's own user and group.
    pub fn own(mode: u32) -> Self {
        Self { uid: geteuid().as_raw(), gid: getegid().as_raw(), mode }
    }

    pub fn of(file: &Metadata) -> Self {
        Self { uid: file.uid(), gid: file.gid(), mode: file.mode() & 0o7777 }
    }

    pub fn parse(table: &Table, default_mode: u32) -> Result<Self, Error> {
        let own = Self::own(default_mode);
        let user = |name: &str| Some(User::from_name(name).ok()??.uid.as_raw());
        let group = |name: &str| Some(Group::from_name(name).ok()??.gid.as_raw());
        Ok(Self {
            uid: id(table, "owner", user)?.unwrap_or(own.uid),
            gid: id(table, "group", group)?.unwrap_or(own.gid),
            mode: table.or("mode", Mode(own.mode))?.0,
        })
    }
}

fn id(table: &Table, key: &str, look_up: fn(&str) -> Option<u32>) -> Result<Option<u32>, Error> {
    let number = table.optional::<u32>(key).map(|number| number.map(|number| number.to_string()));
    let Some(name) = number.or_else(|_| table.optional::<String>(key))? else {
        return Ok(None);
    };
    // To chown, the highest number means "leave it as it is".
    let id = name.parse().ok().or_else(|| look_up(&name)).filter(|&id| id != u32::MAX);
    id.map(Some).ok_or_else(|| {
        table.error(key, format_args!("this host does not know {name:?}; create it, or give a number"))
    })
}

struct Mode(u32);

impl FromValue for Mode {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        let digits = match value {
            Value::Integer { digits, radix: 8 } | Value::Text(digits) => digits.trim(),
            _ => "",
        };
        let mode = u32::from_str_radix(digits, 8).ok().filter(|&mode| mode <= 0o777);
        mode.map(Self).ok_or_else(|| "must be octal permissions in quotes, such as \"0640\"".into())
    }
}

/// A program of the operator's, with its arguments and its time limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub program: String,
    pub arguments: Vec<String>,
    pub timeout: Duration,
}

impl Hook {
    /// An empty list means no hook, so that a drop-in can take one away.
    pub fn parse(table: &Table, key: &str, timeout: Duration) -> Result<Option<Self>, Error> {
        let Argv(words) = table.or(key, Argv(Vec::new()))?;
        Ok(words.split_first().map(|(program, arguments)| Self {
            program: program.clone(),
            arguments: arguments.to_vec(),
            timeout,
        }))
    }
}

struct Argv(Vec<String>);

impl FromValue for Argv {
    fn from_value(value: &Value, origin: &Origin) -> Result<Self, String> {
        let expected =
            "must be a list of strings, such as [\"systemctl\", \"reload\", \"x\"]; no shell is involved";
        let Value::List(items) = value else {
            return Err(expected.into());
        };
        let words = items.iter().enumerate().map(|(index, item)| match item {
            Value::Text(word) if word.contains('\0') || (index == 0 && word.is_empty()) => {
                Err(expected.into())
            }
            Value::Text(word) if index == 0 && word.contains('/') => {
                Ok(origin.resolve(word).display().to_string())
            }
            Value::Text(word) => Ok(word.clone()),
            _ => Err(expected.into()),
        });
        words.collect::<Result<_, _>>().map(Self)
    }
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
    pub fn parse(table: &Table) -> Result<Self, Error> {
        let tls = Self {
            ca: table.optional("ca")?,
            cert: table.optional("cert")?,
            key: table.optional("key")?,
            insecure: false,
        };
        if tls.key.is_some() && tls.cert.is_none() {
            return Err(table.error("key", "needs `cert` beside it"));
        }
        Ok(tls)
    }

    pub fn files(&self) -> Vec<PathBuf> {
        [&self.ca, &self.cert, &self.key].into_iter().flatten().cloned().collect()
    }
}
