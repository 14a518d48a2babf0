//! How a command ends. The numbers suit node-problem-detector's plugin protocol.

use std::fmt::Display;

use crate::config;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Healthy = 0,
    Failed = 1,
    Usage = 2,
    Unknown = 3,
}

/// Ends the command with a message on stderr.
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

pub type Outcome = Result<Exit, Failure>;

impl Failure {
    pub fn failed(message: impl Display) -> Self {
        Self { exit: Exit::Failed, message: format!("{message:#}") }
    }

    pub fn usage(message: impl Display) -> Self {
        Self { exit: Exit::Usage, message: format!("{message:#}") }
    }

    pub fn unknown(message: impl Display) -> Self {
        Self { exit: Exit::Unknown, message: format!("{message:#}") }
    }
}

impl From<config::Error> for Failure {
    fn from(error: config::Error) -> Self {
        Self::usage(error)
    }
}
