//! States, reasons, and what a judge gives.

use std::fmt::{self, Debug, Display};

use serde::{Deserialize, Serialize};

/// In order from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ok,
    Warn,
    Unknown,
    Fail,
}

impl Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Warn => "warn",
            Self::Unknown => "unknown",
            Self::Fail => "fail",
        })
    }
}

/// The names are part of the outside contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Ok,
    Pending,
    CheckFailed,
    // token
    Rejected,
    Expired,
    Missing,
    PublishFailed,
    RefreshFailing,
    HookFailed,
    ClockSkew,
    CredentialExpiring,
    Insecure,
    // mount
    DeviceGone,
    NotMounted,
    OnRootDisk,
    WrongDevice,
    Hung,
    ReadOnly,
    IoError,
    Full,
    FsErrors,
    LowSpace,
    // route
    NoRoute,
    Blackholed,
    WrongRoute,
    LinkDown,
    DeadGateway,
    RouteLost,
    // cloud_routes
    StaleRoute,
    ConflictingRoutes,
    // reach
    DnsFailed,
    Refused,
    TimedOut,
    TlsFailed,
    BadStatus,
    CertExpiring,
    // file
    SourceMissing,
    CertExpired,
    // backup
    Denied,
    NoBackups,
    Stale,
    // etcd
    Unhealthy,
    WrongCluster,
    UnknownEncryptionKey,
    Alarm,
    // consumer
    NotRunning,
    RestartFailed,
    TokenExpired,
    RestartBlocked,
    TokenExpiring,
    // agent
    ReloadRefused,
    Paused,
    ServeFailed,
}

impl Reason {
    pub fn state(self) -> State {
        use Reason::*;
        match self {
            Ok => State::Ok,
            Pending | CheckFailed => State::Unknown,
            RefreshFailing | HookFailed | ClockSkew | CredentialExpiring | Insecure | FsErrors | LowSpace
            | RouteLost | ConflictingRoutes | CertExpiring | RestartBlocked | TokenExpiring
            | ReloadRefused | Paused | ServeFailed => State::Warn,
            _ => State::Fail,
        }
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Debug::fmt(self, f)
    }
}

/// What a judge makes of what was seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub reason: Reason,
    /// What is so, and its cause.
    pub message: String,
    /// The operator's next step.
    pub hint: String,
    pub(super) may_yet_arrive: bool,
}

impl Verdict {
    pub fn new(reason: Reason, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { reason, message: message.into(), hint: hint.into(), may_yet_arrive: false }
    }

    pub fn ok(message: impl Into<String>) -> Self {
        Self::new(Reason::Ok, message, "")
    }

    pub fn pending(message: impl Into<String>) -> Self {
        Self::new(Reason::Pending, message, "")
    }

    /// Marks the fault as an absent mount or file, which is only Pending during `startup_grace`.
    pub fn may_yet_arrive(self) -> Self {
        Self { may_yet_arrive: true, ..self }
    }
}
