//! The names of the things that have a condition.

use std::fmt::{self, Display};

use anyhow::ensure;
use serde::{Deserialize, Serialize};

const MAX_NAME_LENGTH: usize = 128;

/// `KIND:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject(String);

impl Subject {
    /// The names that a `[host]` section may have.
    pub const HOST_PARTS: [&str; 4] = ["memory", "cpu", "clock", "limits"];

    pub fn new(kind: &str, name: &str) -> Self {
        Self(format!("{kind}:{name}"))
    }

    pub fn of_section(kind: &str, name: &str) -> anyhow::Result<Self> {
        let subject = Self::new(kind, name);
        let valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        ensure!(
            valid && name.len() <= MAX_NAME_LENGTH,
            "a name matches [A-Za-z0-9][A-Za-z0-9_-]* and has at most {MAX_NAME_LENGTH} characters"
        );
        ensure!(subject != Self::kernel_routes(), "this name is taken by the host's own routes");
        let is_known = kind != "host" || Self::HOST_PARTS.contains(&name);
        ensure!(is_known, "the parts of the host are {}", Self::HOST_PARTS.join(", "));
        Ok(subject)
    }

    pub fn agent() -> Self {
        Self::new("agent", "self")
    }

    pub fn kernel_routes() -> Self {
        Self::new("route", "kernel")
    }

    /// The root disk, whose task reports every other `mount:/PATH` too.
    pub fn host_mounts() -> Self {
        Self::new("mount", "/")
    }

    pub fn kind(&self) -> &str {
        self.0.split_once(':').unwrap_or_default().0
    }

    pub fn name(&self) -> &str {
        self.0.split_once(':').unwrap_or_default().1
    }

    /// Whether the task of `owner` reports this subject.
    pub fn is_reported_by(&self, owner: &Self) -> bool {
        self == owner || (owner.0 == "mount:/" && self.0.starts_with("mount:/"))
    }
}

impl Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// One subject, or all of one kind.
#[derive(Clone, Debug)]
pub enum Selector {
    Kind(String),
    One(Subject),
}

impl Selector {
    pub fn parse(text: &str, kinds: &[&str]) -> anyhow::Result<Self> {
        let (kind, name) = text.split_once(':').unwrap_or((text, ""));
        let is_known = kind == "agent" || kinds.contains(&kind);
        ensure!(is_known, "a subject is KIND or KIND:NAME, where KIND is {} or agent", kinds.join(", "));
        Ok(if name.is_empty() { Self::Kind(kind.into()) } else { Self::One(Subject::new(kind, name)) })
    }

    pub fn selects(&self, subject: &Subject) -> bool {
        match self {
            Self::Kind(kind) => subject.kind() == kind,
            Self::One(one) => subject == one,
        }
    }

    /// Whether the task of `owner` may report a subject that this selects.
    pub fn needs(&self, owner: &Subject) -> bool {
        self.selects(owner) || matches!(self, Self::One(one) if one.is_reported_by(owner))
    }
}

impl Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Kind(kind) => f.pad(kind),
            Self::One(subject) => subject.fmt(f),
        }
    }
}
