//! Hosts whose program runs a real etcd member.

use std::fs;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::wait;

use super::program::Program;
use super::{SUBJECT, section};
use crate::services::etcd::KopsCluster;

pub const LOCKED: &str = "signal = 'TERM'\netcd_lock = 'main'\n";

/// A member counts as down from its manager's signal until its next etcd says that it serves.
/// The old etcd outlives its manager, and looks healthy, for a moment or while `linger` exists.
const MANAGER: &str = r#"
stop() {
    mv $NAME.log $NAME.old
    for other in $OTHERS; do
        grep -qs 'ready to serve client requests' $other.log || echo "$NAME and $other" >>overlaps
    done
    sh -c "sleep 0.3; while [ -e $DIR/linger ]; do touch $DIR/lingering; sleep 0.1; done; rm -f $DIR/lingering; kill $etcd" &
    exit
}
flock --no-fork $NAME.turn etcd $FLAGS 2>$NAME.log &
etcd=$!
trap stop TERM
wait
"#;

/// Each host has a member, its manager and, if a test starts one, an agent.
pub struct Hosts {
    pub managers: Vec<Program>,
    pub cluster: KopsCluster,
    imds: Imds,
}

impl Hosts {
    pub fn start(size: usize) -> Self {
        let cluster = KopsCluster::new(size);
        let manager = |host| {
            let others: Vec<_> = (0..size).filter(|&other| other != host).map(KopsCluster::name).collect();
            let (name, others, flags) =
                (KopsCluster::name(host), others.join(" "), cluster.flags(host).join(" "));
            let script =
                format!("cd {:?}; NAME={name} OTHERS='{others}' FLAGS='{flags}'{MANAGER}", cluster.path(""));
            Program::start(&["etcd-manager", "--cluster-name=etcd", &format!("--host={host}")], &script)
        };
        let hosts = Self { managers: (0..size).map(manager).collect(), cluster, imds: Imds::fresh(5) };
        (0..size).for_each(|host| hosts.await_serving(host));
        hosts
    }

    pub fn await_serving(&self, host: usize) {
        let log = || fs::read_to_string(self.cluster.path(&format!("etcd-{host}.log"))).unwrap_or_default();
        wait::until("the member serves", || log().contains("ready to serve client requests"));
    }

    pub fn config(&self, host: usize, keys: &str) -> String {
        let consumer = section(&["etcd-manager", "--cluster-name=etcd", &format!("--host={host}")], keys);
        self.imds.section("storage") + &self.cluster.section(host) + &consumer
    }

    pub fn agent(&self, host: usize, keys: &str) -> Agent {
        Agent::running(&self.config(host, keys))
    }

    pub fn starts(&self) -> Vec<usize> {
        self.managers.iter().map(Program::starts).collect()
    }

    pub fn is_locked(&self, via: usize) -> bool {
        let read = || self.cluster.ctl(via, &["get", "/hostkeel/restart-lock"]);
        wait::for_value(|| Some(read()).filter(|output| output.code == 0).ok_or("etcd serves no read"))
            .stdout
            .len()
            > 1
    }

    #[track_caller]
    pub fn assert_no_two_were_down(&self) {
        assert_eq!(fs::read_to_string(self.cluster.path("overlaps")).unwrap_or_default(), "");
    }

    /// Waits until `agent` holds back for a member that is slow to stop, after the lease has ended.
    #[track_caller]
    pub fn await_held_by_slow_stop(&self, agent: &Agent) {
        wait::until("it waits for the member that was told to stop", || {
            self.assert_no_two_were_down();
            agent
                .condition(SUBJECT)
                .is_some_and(|condition| condition.message.contains("was told to stop at"))
        });
    }

    /// Kills the agent of host 0 while its old member, which has been told to go, still looks healthy.
    pub fn kill_agent_in_mid_restart(&self, keys: &str) -> Agent {
        self.managers[0].switch("linger", true);
        let mut agent = self.agent(0, keys);
        self.managers[0].await_starts(2);
        agent.kill();
        agent
    }
}
