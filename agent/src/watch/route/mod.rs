//! `[route.NAME]`, and the host's own routes as `route:kernel`.

mod cache;
pub mod config;
mod earlier;
mod gateways;
mod judge;
mod list;
mod look;
mod nodes;

use std::io;

use cache::CachedTables;
use earlier::Earlier;
pub use earlier::accept;
use gateways::Gateways;
use judge::Seen;
pub use list::list;
use look::Scope;
use nodes::NodeCheck;

use super::{CannotLook, Driver, Mode, Now, Schedule, Stored, Watcher};
use crate::duration::{MINUTE, SECOND};
use crate::health::{Fault, Findings, Reason};

struct RouteWatcher {
    name: String,
    scope: Scope,
    tables: CachedTables,
    gateways: Gateways,
    earlier: Stored<Earlier>,
    nodes: Option<NodeCheck>,
}

impl RouteWatcher {
    fn new(scope: Scope, mode: Mode, driver: &mut Driver) -> Self {
        let name = driver.name().to_owned();
        let only_look = mode == Mode::Check;
        let nodes = match &scope {
            Scope::Section(config) => NodeCheck::of(config, only_look),
            Scope::Host(_) => None,
        };
        Self {
            earlier: driver.stored_for_boot(earlier::file(&name)),
            name,
            scope,
            tables: CachedTables::new(),
            gateways: Gateways::new(only_look),
            nodes,
        }
    }
}

impl Watcher for RouteWatcher {
    type Seen = Seen;

    fn schedule(&self) -> Schedule {
        // No event tells that an idle gateway has died, so those inside `within` are asked in turn.
        let every = if self.gateways.needs_asking() { 5 * SECOND } else { MINUTE };
        Schedule { min_gap: self.tables.rest(), ..Schedule::every(every) }
    }

    async fn look(&mut self) -> Result<Seen, CannotLook> {
        let (tables, valid_for) =
            self.tables.current(&self.scope).await.map_err(|error| check_failed(&error))?;
        self.gateways.probe(tables.gateways(&self.scope)).await.map_err(|error| check_failed(&error))?;
        let dead = self.gateways.dead().clone();
        let earlier = self.earlier.get().unwrap_or_default().with(&self.scope, &tables, &dead);
        self.earlier.set(earlier.clone());
        let nodes = match &mut self.nodes {
            Some(nodes) => Some(nodes.look().await),
            None => None,
        };
        Ok(Seen { tables, valid_for, dead, earlier, nodes })
    }

    fn judge(&self, seen: &Seen, _: &Now) -> Findings {
        judge::judge(&self.name, &self.scope, seen)
    }

    async fn changed(&mut self) {
        let Self { tables, gateways, nodes, .. } = self;
        tokio::select! {
            () = tables.changed(|neighbour| gateways.has_changed(neighbour)) => {}
            Some(()) = async { nodes.as_mut()?.finish_comparison().await } => {}
        }
    }
}

fn check_failed(error: &io::Error) -> Fault {
    let hint = match error.kind() {
        io::ErrorKind::QuotaExceeded => {
            "Narrow `within`, or raise the sysctls net.ipv4 and net.ipv6.neigh.default.gc_thresh3"
        }
        _ => "The agent needs AF_NETLINK sockets, and CAP_NET_ADMIN to resolve a next hop",
    };
    Fault::new(Reason::CheckFailed, format!("cannot check the kernel's routes: {error}"), hint)
}
