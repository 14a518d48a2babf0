//! Faults of the agent's own parts.

use std::collections::BTreeMap;

use tokio::sync::watch;

use super::Fault;

/// What is wrong with the parts of the agent that have no subject. Together they make `agent:self`.
#[derive(Clone, Default)]
pub struct Troubles(watch::Sender<BTreeMap<&'static str, Fault>>);

/// One part's entry, which is cleared when this is dropped.
pub struct Trouble {
    all: Troubles,
    part: &'static str,
}

impl Troubles {
    pub fn entry(&self, part: &'static str) -> Trouble {
        Trouble { all: self.clone(), part }
    }

    pub fn subscribe(&self) -> watch::Receiver<BTreeMap<&'static str, Fault>> {
        self.0.subscribe()
    }
}

impl Trouble {
    pub fn part(&self) -> &'static str {
        self.part
    }

    pub fn set(&self, fault: Option<Fault>) {
        self.all.0.send_if_modified(|all| match fault {
            Some(fault) => all.insert(self.part, fault.clone()) != Some(fault),
            None => all.remove(self.part).is_some(),
        });
    }
}

impl Drop for Trouble {
    fn drop(&mut self) {
        self.set(None);
    }
}
