//! `[route.NAME]`, and the host's own routes as `route:kernel`.

pub mod config;
mod gateways;
mod judge;
mod list;
mod look;
mod nodes;
mod pace;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use gateways::Gateways;
use judge::{Earlier, Finding, Target};
pub use list::list;
use look::{Scope, Tables};
use nodes::NodeCheck;
use pace::Pace;
use tokio::time::Instant;

use super::{Context, Mode, OldWatcher};
use crate::duration::{MINUTE, SECOND};
use crate::health::{Grace, Reason, Reporter, Verdict};
use crate::host::unblock;
use crate::watch::route::config::{KernelRoutes, Route};

/// Outlasts a DHCP renewal.
const HOST_GRACE: Duration = Duration::from_secs(5);

pub(super) struct RouteWatcher {
    scope: Scope,
    tables: Tables,
    gateways: Gateways,
    pace: Pace,
    earlier: Earlier,
    address_grace: Grace<Target>,
    hop_grace: Grace<Target>,
    /// Bounds how long a run of short faults can keep an old verdict up.
    hold: Grace<()>,
    /// The last verdict on the tables alone.
    verdict: Verdict,
    nodes: Option<NodeCheck>,
}

impl RouteWatcher {
    pub fn new(config: Route, context: Rc<Context>) -> Self {
        let grace = context.grace(config.within_grace);
        let nodes = config.nodes.clone().map(|cluster| NodeCheck::new(cluster, config.within.clone(), grace));
        Self { nodes, ..Self::of(Scope::Section(config), &context) }
    }

    pub fn of_host(sections: KernelRoutes, context: Rc<Context>) -> Self {
        Self::of(Scope::Host(sections), &context)
    }

    fn of(scope: Scope, context: &Context) -> Self {
        let (for_addresses, for_hops) = match &scope {
            Scope::Host(_) => (HOST_GRACE, HOST_GRACE),
            Scope::Section(config) => (config.to_grace, config.within_grace),
        };
        Self {
            scope,
            tables: Tables::default(),
            gateways: Gateways::new(context.mode == Mode::Check),
            pace: Pace::new(),
            earlier: Earlier::default(),
            address_grace: Grace::new(context.grace(for_addresses)),
            hop_grace: Grace::new(context.grace(for_hops)),
            hold: Grace::new(context.grace(for_addresses.max(for_hops))),
            verdict: Verdict::pending("a fault is within the grace"),
            nodes: None,
        }
    }

    async fn look(&mut self) -> io::Result<Vec<Finding>> {
        if let Some(started) = self.pace.begin_read()? {
            let scope = self.scope.clone();
            self.tables = unblock(move || Tables::read(&scope)).await?;
            self.pace.end_read(started);
        }
        self.gateways.probe(self.tables.gateways(&self.scope)).await?;
        self.earlier.note(&self.tables, self.gateways.dead());
        Ok(judge::faults(&self.scope, &self.tables, self.gateways.dead(), &self.earlier))
    }

    /// `None` while the subject keeps its previous state.
    fn after_grace(&mut self, mut faults: Vec<Finding>, now: Instant) -> Option<Verdict> {
        let targets = || faults.iter().map(|fault| fault.target);
        self.address_grace.observe(targets().filter(Target::is_address), now);
        self.hop_grace.observe(targets().filter(|target| !target.is_address()), now);
        let any = !faults.is_empty();
        let graces = [&self.address_grace, &self.hop_grace];
        faults.retain(|fault| graces.iter().any(|grace| grace.has_outlasted(&fault.target, now)));
        let all_young = any && faults.is_empty();
        self.hold.observe(all_young.then_some(()), now);
        (!all_young || self.hold.has_outlasted(&(), now)).then(|| judge::verdict(&self.tables, faults))
    }
}

impl OldWatcher for RouteWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        let verdict = match self.look().await {
            Ok(faults) => self.after_grace(faults, Instant::now()),
            Err(error) => Some(check_failed(&error)),
        };
        let Some(nodes) = &mut self.nodes else {
            return verdict.into_iter().for_each(|verdict| reporter.post(verdict));
        };
        self.verdict = verdict.unwrap_or_else(|| self.verdict.clone());
        let post = |nodes: &NodeCheck| {
            let both = [self.verdict.clone()].into_iter().chain(nodes.verdict.clone());
            Verdict::worst(both).into_iter().for_each(|verdict| reporter.post(verdict));
        };
        // First, so that a slow API server does not hold back what the kernel has said.
        post(nodes);
        if nodes.next_look <= Instant::now() {
            nodes.look().await;
            post(nodes);
        }
    }

    async fn wait(&mut self) {
        let now = Instant::now();
        // No event tells that an idle gateway has died, so those inside `within` are asked in turn.
        let period = if self.gateways.needs_asking() { 5 * SECOND } else { MINUTE };
        let ends = [self.address_grace.next_end(now), self.hop_grace.next_end(now), self.hold.next_end(now)];
        let node_look = self.nodes.as_ref().map(|nodes| nodes.next_look);
        let deadline = ends.into_iter().flatten().chain(node_look).fold(now + period, Instant::min);
        self.pace.wait(deadline, |neighbour| self.gateways.has_changed(neighbour)).await;
    }
}

fn check_failed(error: &io::Error) -> Verdict {
    let hint = match error.kind() {
        io::ErrorKind::QuotaExceeded => {
            "Narrow `within`, or raise the sysctls net.ipv4 and net.ipv6.neigh.default.gc_thresh3"
        }
        _ => "The agent needs AF_NETLINK sockets, and CAP_NET_ADMIN to resolve a next hop",
    };
    Verdict::new(Reason::CheckFailed, format!("cannot check the kernel's routes: {error}"), hint)
}
