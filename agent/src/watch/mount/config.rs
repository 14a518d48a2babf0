//! `[mount.NAME]`

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::time::Duration;

use glob::Pattern;

use crate::config::table::{Origin, Table, Value};
use crate::config::value::FromValue;
use crate::config::{Config, Error};
use crate::duration::SECOND;

/// Each match has a probe of its own.
pub const MOST_MATCHES: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    /// It may be a glob.
    pub path: PathBuf,
    pub count: Option<usize>,
    pub device: Option<Device>,
    pub dedicated: bool,
    pub probing: Probing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Probing {
    /// Without it, a probe only asks for the free space.
    pub write: bool,
    pub every: Duration,
    pub timeout: Duration,
}

impl Probing {
    pub const DEFAULT: Self =
        Self { write: true, every: SECOND.saturating_mul(10), timeout: SECOND.saturating_mul(5) };
}

#[derive(Clone, Debug, PartialEq)]
pub enum Device {
    Label(String),
    /// In lower case.
    Uuid(String),
    Path(PathBuf),
}

impl FromValue for Device {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        let text = value.text()?;
        // blkid prints the value in quotes.
        match text.split_once('=').map(|(tag, name)| (tag, name.trim_matches('"'))) {
            _ if text.starts_with('/') => Ok(Self::Path(text.into())),
            Some(("LABEL", label)) if !label.is_empty() => Ok(Self::Label(label.into())),
            Some(("UUID", uuid)) if !uuid.is_empty() => Ok(Self::Uuid(uuid.to_lowercase())),
            _ => Err(format!("{text:?} is none of LABEL=NAME, UUID=ID and a path under /dev")),
        }
    }
}

impl Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Label(label) => write!(f, "LABEL={label}"),
            Self::Uuid(uuid) => write!(f, "UUID={uuid}"),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}

pub fn is_glob(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

pub fn parse(table: &Table, _: &Config) -> Result<Mount, Error> {
    table.allow(&["path", "count", "device", "dedicated", "probe", "probe_every", "probe_timeout"])?;
    let mount = Mount {
        path: table.required("path")?,
        count: table.optional::<u32>("count")?.map(|count| count as usize),
        device: table.optional("device")?,
        dedicated: table.or("dedicated", true)?,
        probing: Probing {
            write: table.or("probe", true)?,
            every: table.period("probe_every", Probing::DEFAULT.every)?,
            timeout: table.period("probe_timeout", Probing::DEFAULT.timeout)?,
        },
    };
    for name in mount.path.iter().map(|name| name.to_string_lossy()) {
        if name.contains("**") {
            return Err(table.error("path", "a glob cannot hold `**`; give one `*` for each level"));
        }
        Pattern::new(&name)
            .map_err(|error| table.error("path", format_args!("is no glob: {}", error.msg)))?;
    }
    match mount.count.unwrap_or(1) {
        1 => Ok(mount),
        count if count == 0 || count > MOST_MATCHES => {
            Err(table.error("count", format_args!("must be from 1 to {MOST_MATCHES}")))
        }
        _ if !is_glob(&mount.path) => Err(table.error("count", "needs a glob in `path`")),
        _ if mount.dedicated && matches!(mount.device, Some(Device::Uuid(_))) => {
            Err(table.error("device", "a UUID names one volume; give each volume a section of its own"))
        }
        _ => Ok(mount),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_that_cannot_be_meant_is_refused_by_its_key() {
        for (keys, complaint) in [
            ("count = 1", "`mount.m.path`: is missing"),
            ("path = '/a/[b'", "is no glob"),
            ("path = '/a/**'", "cannot hold `**`"),
            ("path = '/a'\ncount = 2", "needs a glob"),
            ("path = '/a*'\ncount = 0", "from 1 to 64"),
            ("path = '/a*'\ncount = 2\ndevice = 'UUID=1'", "names one volume"),
            ("path = '/a'\ndevice = 'sdb'", "is none of LABEL="),
            ("path = '/a'\ndevice = 'LABEL='", "is none of LABEL="),
            ("path = '/a'\nprobe_every = '0s'", "at least 10ms"),
        ] {
            let error = Config::parse(Path::new("/c"), &format!("[mount.m]\n{keys}")).unwrap_err();
            assert!(error.to_string().contains(complaint), "{keys}: {error}");
        }
    }
}
