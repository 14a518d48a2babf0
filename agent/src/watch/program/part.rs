//! What a look finds out about one unit or one container.

use std::time::Duration;

use super::causes::{Cause, Origin};
use crate::duration::SECOND;
use crate::host::clock::Uptime;
use crate::host::systemd::Ending;

/// The shortest run that ends a crash loop.
const STEADY: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub struct Part {
    /// The unit's or the container's name.
    pub name: String,
    pub state: State,
    /// How the last run of this boot ended.
    pub exit: Option<Exit>,
    /// Short runs in a row that did not end on purpose.
    pub crashes: u32,
    /// What keeps it from being started.
    pub obstacle: Option<Cause>,
    pub health: Health,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// Since then.
    Running(Uptime),
    /// systemd or the kubelet will start it. The words follow its name.
    Waiting(&'static str),
    /// Nothing will start it.
    Stopped(&'static str),
    /// systemd has given up on it.
    Failed,
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exit {
    /// Counts the runs, from 0.
    pub number: u32,
    pub started: Uptime,
    pub ended: Uptime,
    /// systemd forgets it at the next start.
    pub ending: Option<Ending>,
    pub cause: Option<Cause>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    NotProbed,
    Passes,
    /// The probe asks for a login, so it shows only that the program answers.
    Answers,
    Fails {
        why: String,
        /// Only the API server's checks of etcd fail.
        blames_etcd: bool,
    },
}

impl Part {
    pub fn new(name: &str, state: State) -> Self {
        Self { name: name.into(), state, exit: None, crashes: 0, obstacle: None, health: Health::NotProbed }
    }

    pub fn running_since(&self) -> Option<Uptime> {
        if let State::Running(since) = self.state { Some(since) } else { None }
    }

    pub fn is_well(&self) -> bool {
        self.running_since().is_some() && !matches!(self.health, Health::Fails { .. })
    }

    /// The last exit, if the part is in a crash loop.
    pub fn crash_loop(&self, now: Uptime) -> Option<&Exit> {
        let exit = self.exit.as_ref()?;
        let needed =
            if exit.cause.as_ref().is_some_and(|cause| cause.origin == Origin::Cluster) { 4 } else { 2 };
        (self.crashes >= needed && self.may_crash_again(now)).then_some(exit)
    }

    /// Whether its last run crashed, and the next has not yet lasted clearly longer.
    pub fn may_crash_again(&self, now: Uptime) -> bool {
        let Some(exit) = self.exit.as_ref().filter(|_| self.crashes > 0) else { return false };
        match self.state {
            State::Running(since) => now - since < STEADY.max(2 * exit.lasted()),
            State::Waiting(_) => true,
            State::Stopped(_) | State::Failed | State::Unknown(_) => false,
        }
    }
}

impl Exit {
    pub fn lasted(&self) -> Duration {
        self.ended - self.started
    }

    /// Whether someone stopped it. Once its manifest or a certificate has `changed`, any signal may be meant.
    pub fn is_on_purpose(&self, changed: Option<Uptime>) -> bool {
        let is_clean = matches!(self.ending, Some(Ending::Code(0 | 143) | Ending::Signal(15)));
        let is_unexplained = self.cause.is_none() && self.ending != Some(Ending::OutOfMemory);
        let follows_change = changed.is_some_and(|at| (self.started..self.ended).contains(&at));
        (is_clean && self.lasted() >= 10 * SECOND) || (is_unexplained && follows_change)
    }
}
