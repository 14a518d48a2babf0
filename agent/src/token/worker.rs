//! The loop that asks one token's issuer.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::Token;
use super::files::Record;
use super::handle::{Held, Slot};
use super::issuer::{Failure, FailureKind, Issuer};
use super::keeper::Keeper;
use super::schedule::Schedule;
use crate::duration::{HOUR, SECOND, human};
use crate::host::clock::Uptime;

/// How often the credentials are read without an event.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// A request is bounded by itself; this also covers the queue before it, and a hung disk.
const LONGEST_CALL: Duration = Duration::from_secs(90);

/// A worker that takes longer than this over one round is stuck.
pub(super) const LONGEST_ROUND: Duration = Duration::from_secs(300);

pub(super) struct Worker<'a, I> {
    issuer: I,
    keeper: &'a Keeper,
    slot: Rc<Slot>,
    schedule: Schedule,
    verified_at: Option<Uptime>,
    /// Tokens in a row that the issuer disowned at their first check.
    early_deaths: u32,
}

impl<'a, I: Issuer> Worker<'a, I> {
    pub fn new(issuer: I, keeper: &'a Keeper, slot: Rc<Slot>) -> Self {
        slot.held.send_replace(Held::default());
        let schedule = Schedule::new(fastrand::Rng::new());
        Self { issuer, keeper, slot, schedule, verified_at: None, early_deaths: 0 }
    }

    pub async fn run(mut self, mut clock_steps: watch::Receiver<()>) {
        self.reload().await;
        self.adopt();
        loop {
            self.slot.pulse.set(Some(Instant::now()));
            if self.verify_due().is_some_and(|due| due <= Uptime::now()) {
                self.verify().await;
            }
            // A replacement that is honoured shows that its forerunner was really revoked.
            if self.serve().await && self.early_deaths > 0 && self.is_alive().await == Some(true) {
                self.early_deaths = 0;
            }

            let next = self.verify_due().map_or(self.schedule.due, |due| due.min(self.schedule.due));
            tokio::select! {
                () = sleep((next - Uptime::now()).min(LONGEST_SLEEP)) => {}
                () = self.slot.requested.notified() => {}
                () = self.issuer.disturbed() => {}
                Ok(()) = clock_steps.changed() => self.schedule.hasten(),
            }
            if self.reload().await {
                self.schedule.start_over();
            }
        }
    }

    /// The credentials may lie on a disk that hangs.
    async fn reload(&mut self) -> bool {
        timeout(2 * SECOND, self.issuer.reload()).await.unwrap_or(false)
    }

    fn token(&self) -> Option<Rc<Token>> {
        self.keeper.seen.borrow().token.clone()
    }

    fn adopt(&mut self) {
        // Unreadable credentials are no reason to give up a good Keystone token.
        let identity = self.issuer.identity();
        let fits = |record: &Record| {
            if identity.is_some() { record.identity == identity } else { record.token.cloud.is_some() }
        };
        let Some(record) = self.keeper.files.record() else { return };
        if !fits(&record) {
            return self.keeper.disown(record);
        }
        let Record { identity, proof_mark, token, hook_owed, .. } = record;
        let (life, last_seen) = (token.first_seen..token.deadline, token.last_seen);
        self.keeper.identity.replace(identity);
        self.keeper.proof_mark.set(proof_mark);
        self.keeper.hook_owed.set(hook_owed);
        self.keeper.seen.borrow_mut().token = Some(Rc::new(token));
        if Uptime::now() >= life.end {
            return;
        }
        if self.keeper.publishes {
            self.schedule.succeeded(life, last_seen);
            self.share(false);
        } else {
            self.schedule.due = life.end;
        }
        // The token still serves, but a secret that has changed since must be tried now.
        if self.issuer.proof_mark().is_some_and(|mark| Some(mark) != proof_mark) {
            self.schedule.start_over();
        }
    }

    /// Fetches if that is due or asked for, and tells everyone. True for a new token.
    async fn serve(&mut self) -> bool {
        let requests = self.slot.requests.take();
        let insist = requests.iter().any(|request| request.insist);
        if !requests.is_empty() {
            self.schedule.hasten();
        }
        let is_due = insist || self.schedule.due <= Uptime::now();
        let changed = if is_due { self.fetch(insist).await } else { None };
        if changed == Some(true) || insist && self.keeper.seen.borrow().hook_error.is_some() {
            self.keeper.hook_owed.set(true);
        }
        self.share(changed.is_some());

        let seen = self.keeper.seen.borrow();
        let problem = seen.failure.as_ref().map(|failure| &failure.message).or(seen.publish_error.as_ref());
        for request in requests {
            let _ = request.reply.send(problem.cloned().map_or(Ok(changed == Some(true)), Err));
        }
        changed == Some(true)
    }

    /// Whether the token changed; `None` if the attempt failed.
    async fn fetch(&mut self, insist: bool) -> Option<bool> {
        let failure = |message| Failure {
            kind: FailureKind::Other,
            message,
            hint: "Check the issuer, and the way to it".into(),
            retry_after: None,
        };
        let answer = timeout(LONGEST_CALL, self.issuer.fetch(insist)).await;
        let (held, now) = (self.token(), Uptime::now());
        let outcome = answer
            .unwrap_or_else(|_| {
                Err(failure(format!("no request could be made within {}", human(LONGEST_CALL))))
            })
            .and_then(|issued| {
                Token::accept(issued, held.as_deref(), now, Timestamp::now()).map_err(failure)
            });
        let mut seen = self.keeper.seen.borrow_mut();
        match outcome {
            Ok(token) => {
                let changed = held.is_none_or(|held| !held.is_same(&token));
                tracing::debug!(changed, "got a token that has {} left", human(token.deadline - now));
                self.schedule.succeeded(token.first_seen..token.deadline, now);
                self.verified_at = Some(now);
                self.keeper.identity.replace(self.issuer.identity());
                self.keeper.proof_mark.set(self.issuer.proof_mark());
                (seen.token, seen.failure) = (Some(Rc::new(token)), None);
                Some(changed)
            }
            Err(failure) => {
                tracing::debug!("{}", failure.message);
                self.schedule.failed(
                    failure.retry_after,
                    held.map_or(Duration::ZERO, |held| held.deadline - now),
                    now,
                );
                seen.failure = Some(failure);
                None
            }
        }
    }

    fn share(&self, answered: bool) {
        let token = self.token();
        {
            let mut seen = self.keeper.seen.borrow_mut();
            seen.next_try = self.schedule.due;
            seen.issuer_warning = token.as_ref().and_then(|token| self.issuer.warning(token));
        }
        self.keeper.update();
        self.slot
            .held
            .send_if_modified(|held| !std::mem::replace(held, Held { token, tried: true }).tried || answered);
    }

    /// An issuer that disowns every token is checked, and so asked, ever more seldom.
    fn verify_due(&self) -> Option<Uptime> {
        let every = self.issuer.verify_every()?;
        let gap = (every * (1 << self.early_deaths.saturating_sub(1).min(16))).min(every.max(HOUR));
        self.token()
            .filter(|token| token.is_live(Uptime::now()))
            .map(|_| self.verified_at.map_or(Uptime::default(), |at| at + gap))
    }

    async fn is_alive(&mut self) -> Option<bool> {
        let token = self.token()?;
        timeout(LONGEST_CALL, self.issuer.is_alive(&token)).await.ok()?
    }

    async fn verify(&mut self) {
        let Some(token) = self.token() else { return };
        let is_alive = self.is_alive().await;
        let now = Uptime::now();
        self.verified_at = Some(now);
        match is_alive {
            Some(true) => self.early_deaths = 0,
            Some(false) => {
                tracing::info!("{}: the issuer no longer honours the token", self.keeper.reporter.subject());
                self.early_deaths += 1;
                self.keeper.seen.borrow_mut().token =
                    Some(Rc::new(Token { deadline: now, ..Token::clone(&token) }));
                self.schedule.hasten();
                // The next login may be slow. Those who still await the first attempt wait for it.
                if self.slot.held.borrow().tried {
                    self.share(false);
                }
            }
            None => {}
        }
    }
}

impl<I> Drop for Worker<'_, I> {
    fn drop(&mut self) {
        self.slot.pulse.set(None);
    }
}
