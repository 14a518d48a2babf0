//! `[etcd.NAME]`: the health of the local member, the signs of trouble to come, and whose data it holds.

mod census;
pub(crate) mod cluster;
pub mod config;
mod disk;
mod expected;
mod findings;
mod heartbeats;
mod judge;
mod look;
mod quota;
mod revision;
mod voters;

use std::rc::Rc;
use std::time::Duration;

use census::Census;
use config::Etcd;
use disk::Disk;
use expected::{Expected, FirstSeen};
pub use expected::{Owner, accept, owner};
use findings::Findings;
use heartbeats::Heartbeats;
use jiff::Timestamp;
use look::{Data, Look};
use quota::Size;
use revision::Revisions;
use tokio::time::{Instant, sleep, sleep_until};
use voters::Voters;

use super::cert::expiry::{self, WARN_BEFORE};
use super::cert::used::{self, ServerFile};
use super::planned_restart::excuse_etcd;
use super::{Context, OldWatcher};
use crate::duration::SECOND;
use crate::health::{Gauge, Reason, Reporter};
use crate::host::changes::Subscription;
use crate::host::clock::{Uptime, shared_wait};
use crate::remote::etcd::encryption::Keys;
use crate::remote::etcd::{Client, Metrics};
use crate::remote::{self, tls};
use crate::token::CallError;

/// One lost request could cause these, so they are believed only at a second look.
const NEED_SECOND_LOOK: [Reason; 3] = [Reason::Unhealthy, Reason::CheckFailed, Reason::MemberDown];

/// An election takes one or two seconds, and may have to be repeated.
const ELECTION_TIME: Duration = SECOND.saturating_mul(6);

/// How long the first look may watch a disk that has been slow at some time.
const DISK_WATCH_TIME: Duration = SECOND.saturating_mul(5);

pub(super) struct EtcdWatcher {
    config: Etcd,
    context: Rc<Context>,
    files: Subscription,
    first_seen: FirstSeen,
    revisions: Revisions,
    census: Census,
    disk: Disk,
    heartbeats: Heartbeats,
    server_file: ServerFile,
    /// The faults that were posted last. Absent before the first look.
    raised: Option<Vec<Reason>>,
}

/// Reads the files that the section names, and so blocks.
pub fn validate(config: &Etcd) -> Result<(), remote::Error> {
    tls::load(&config.tls)?;
    config.encryption_config.as_deref().map(Keys::read).transpose().map(drop)
}

impl EtcdWatcher {
    pub fn new(config: Etcd, context: Rc<Context>) -> Self {
        let files = config.tls.files().into_iter().chain(config.encryption_config.clone());
        Self {
            files: context.changes.watch(files.collect()),
            disk: Disk::new(config.every),
            config,
            context,
            first_seen: FirstSeen::default(),
            revisions: Revisions::default(),
            census: Census::default(),
            heartbeats: Heartbeats::default(),
            server_file: ServerFile::default(),
            raised: None,
        }
    }

    fn is_raised(&self, reason: Reason) -> bool {
        self.raised.as_ref().is_some_and(|raised| raised.contains(&reason))
    }

    async fn check(&mut self, reporter: &Reporter) -> Findings {
        let (mut found, identity) = (Findings::default(), tls::Identity::from(&self.config.tls));
        let tls = match identity.load().await {
            Ok(tls) => tls,
            Err(error) => {
                found.faults.push(CallError::from(error).check_failed("Check `ca`, `cert` and `key`"));
                return found;
            }
        };
        let look = Look::take(&self.config, &tls).await;
        let mut certificates = used::presented(&identity, &tls);
        if let Some(received) = tls.received() {
            certificates.push(self.server_file.find(&identity, received).await);
        }
        expiry::report(reporter, &certificates);
        found.faults.extend(expiry::judge(&certificates, WARN_BEFORE, Timestamp::now()));
        match look {
            Ok(look) => {
                self.check_member(&look, &mut found).await;
                match &look.data {
                    Ok(data) => {
                        self.check_data(reporter.subject().name(), &look.client, data, &mut found).await
                    }
                    Err(failure) => found.faults.push(judge::not_serving(failure)),
                }
                found.may_be_electing = look.data.is_err();
            }
            Err(failure) => {
                found.faults.extend(judge::no_status(&failure, found.reasons() == [Reason::CertExpired]))
            }
        }
        found
    }

    async fn check_member(
        &mut self,
        Look { client, status, members, metrics, .. }: &Look,
        found: &mut Findings,
    ) {
        found.faults.extend(judge::alarms(&status.alarms()));
        let (members, metrics) = match (members, metrics) {
            (Ok(members), Ok(metrics)) => (members, metrics),
            (Err(error), _) | (_, Err(error)) => {
                return found.faults.push(judge::not_seen("the members, the size and the disk", error));
            }
        };
        self.disk.observe(metrics, Instant::now());
        self.watch_heartbeats(client, metrics).await;
        let (local, silent) = (status.header.member_id, self.heartbeats.silent());
        let voters = Voters::count(members, local, &metrics.active_peers, &silent, &self.config.peers);
        let size = Size { total: status.size, in_use: status.size_in_use, quota: metrics.quota };
        let leader = members.iter().find(|member| member.id == status.leader).map(|leader| leader.label());
        if self.raised.is_none() {
            self.watch_disk(client).await;
        }
        let faults = [voters.fault(), size.fault(self.is_raised(Reason::NearQuota)), self.disk.fault()];
        found.faults.extend(faults.into_iter().flatten());
        let leader = leader.unwrap_or_else(|| format!("{:x}", status.leader));
        found.summary.push(format!("{}, leader {leader}, {}", voters.summary(), size.summary()));
        found.figures.extend([
            (Gauge::EtcdVoters, voters.expected as f64),
            (Gauge::EtcdVotersUp, voters.up as f64),
            (Gauge::EtcdSize, size.total as f64),
            (Gauge::EtcdSizeInUse, size.in_use as f64),
        ]);
        found.figures.extend(size.quota.map(|quota| (Gauge::EtcdQuota, quota as f64)));
        if let Some(syncs) = self.disk.recent() {
            let mean = |sum: f64| sum / syncs.all as f64;
            found.figures.extend([
                (Gauge::EtcdSyncTime, mean(syncs.seconds)),
                (Gauge::EtcdSlowSyncs, mean(syncs.slow() as f64)),
            ]);
        }
    }

    /// Takes up to two more readings: one at the first look, and one to confirm that a member is silent.
    async fn watch_heartbeats(&mut self, client: &Client, metrics: &Metrics) {
        let observe = |heartbeats: &mut Heartbeats, metrics: &Metrics| {
            let now = Timestamp::now().as_duration().as_secs_f64();
            let age = metrics.started.and_then(|started| Duration::try_from_secs_f64(now - started).ok());
            heartbeats.observe(metrics, age.unwrap_or(Duration::MAX), Instant::now());
        };
        observe(&mut self.heartbeats, metrics);
        for _ in 0..2 {
            let Some(due) = self.heartbeats.next_reading() else { return };
            sleep_until(due).await;
            let Ok(metrics) = client.metrics().await else { return };
            observe(&mut self.heartbeats, &metrics);
        }
    }

    /// Speed shows only between two readings, and `check` has no later look.
    async fn watch_disk(&mut self, client: &Client) {
        let deadline = Instant::now() + DISK_WATCH_TIME;
        while self.disk.is_undecided() && Instant::now() < deadline {
            sleep(SECOND / 2).await;
            let Ok(metrics) = client.metrics().await else { return };
            self.disk.observe(&metrics, Instant::now());
        }
    }

    async fn check_data(&mut self, name: &str, client: &Client, data: &Data, found: &mut Findings) {
        found.figures.push((Gauge::EtcdRevision, data.header.revision as f64));
        let expected = match &self.config.cluster {
            Some(pin) => Expected::Pinned(pin.clone()),
            None => self.first_seen.recall(name, &data.cluster, &self.context).await,
        };
        match expected.judge(name, &data.cluster) {
            Ok(words) => {
                found.summary.push(words);
                found.faults.extend(self.revisions.observe(name, data, &self.context).await);
            }
            // Another cluster's revision and keys mean nothing here.
            Err(fault) if fault.reason == Reason::WrongCluster => return found.faults.push(fault),
            Err(doubt) => found.faults.push(doubt),
        }
        let Some(path) = &self.config.encryption_config else { return };
        match self.census.update(path, client, data.header).await {
            Ok(tally) => {
                found.faults.extend(judge::keys(&tally));
                found.summary.push(format!(
                    "{} secret{}",
                    tally.secrets,
                    if tally.secrets == 1 { "" } else { "s" }
                ));
                found.figures.push((Gauge::EtcdUnreadable, tally.unreadable() as f64));
            }
            Err(error) => found
                .faults
                .push(CallError::from(error).check_failed("Check `encryption_config`, and etcd's log")),
        }
    }
}

impl OldWatcher for EtcdWatcher {
    async fn examine(&mut self, reporter: &Reporter) {
        let began = Uptime::now();
        let mut found = self.check(reporter).await;
        let (first_ended, mut is_first) = (Instant::now(), true);
        while found
            .reasons()
            .into_iter()
            .any(|reason| NEED_SECOND_LOOK.contains(&reason) && !self.is_raised(reason))
            && (is_first || found.may_be_electing && first_ended.elapsed() < ELECTION_TIME)
        {
            sleep(self.config.every.clamp(SECOND / 2, SECOND)).await;
            (found, is_first) = (self.check(reporter).await, false);
        }
        self.raised = Some(found.reasons());
        found.report_figures(reporter);
        reporter.post(excuse_etcd(found.into_verdict(), &self.config, &self.context.store, began).await);
    }

    async fn wait(&mut self) {
        let _ = tokio::time::timeout(shared_wait(self.config.every), self.files.changed()).await;
    }
}
