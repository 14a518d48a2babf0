//! Feeds events to a token's [`Machine`], and performs its actions.
//!
//! The issuer, the hook and the timer each have a loop, so a slow one delays no other.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::config::Format;
use super::credential_files::CredentialFiles;
use super::handle::{Held, Request, Slot};
use super::issuer::{Failure, FailureKind, Issuer};
use super::machine::{Action, Call, CredentialState, Event, Machine, Settings};
use super::pinned::PinWatch;
use super::{Files, Task};
use crate::act::{hook, pause};
use crate::duration::human;
use crate::host::clock::{Uptime, shared_wait};

/// How often the credentials are read without an event.
const READ_INTERVAL: Duration = Duration::from_secs(30);

/// A request has its own limit; this one also covers the queue before it, and a hung disk.
const CALL_TIMEOUT: Duration = Duration::from_secs(90);

struct Runner<'a> {
    task: &'a Task<'a>,
    files: Files,
    slot: Rc<Slot>,
    machine: RefCell<Machine>,
    call: Cell<Option<Call>>,
    call_is_due: Notify,
    hook_is_due: Notify,
    timer_has_moved: Notify,
}

pub async fn run<I: Issuer>(task: &Task<'_>, mut issuer: I) {
    let (Task { config, publishes, .. }, name) = (task, task.reporter.subject().name());
    let (slot, files) = (task.tokens.slot(name), Files::new(task.runtime_dir, name));
    slot.held.send_replace(Held::default());

    let mut credential_files = issuer.credential_files(task.changes);
    let (credentials, _) = read_credentials(&mut issuer, &mut credential_files).await;
    let mut stored = files.record();
    let foreign = stored.take_if(|record| match credentials.identity {
        Some(_) => record.identity != credentials.identity,
        None => !issuer.may_have_issued(record),
    });
    if let Some(record) = foreign.filter(|_| *publishes) {
        files.disown(config, record);
    }
    let settings = Settings {
        is_command: !publishes,
        has_hook: config.on_change.is_some() && *publishes,
        verify_every: config.verify_every,
        warn_before: config.warn_before,
    };
    let machine = Machine::new(settings, credentials, stored, fastrand::Rng::new(), Uptime::now()).into();
    let (call, call_is_due, hook_is_due, timer_has_moved) = Default::default();
    let runner = Runner { task, files, slot, machine, call, call_is_due, hook_is_due, timer_has_moved };

    let pins = PinWatch::new(task, runner.files.dir());
    runner.handle(Event::PinsFound(if *publishes { None } else { pins.look_once().await }));
    let follow_pins = pins.follow(|fault| runner.handle(Event::PinsFound(fault)));
    tokio::join!(runner.wait(), runner.ask(issuer, credential_files), runner.run_hooks(), follow_pins);
}

/// Also tells whether a login is worth trying at once.
async fn read_credentials<I: Issuer>(
    issuer: &mut I,
    files: &mut CredentialFiles<I::Credentials>,
) -> (CredentialState, bool) {
    let is_new = files.reload().await;
    let identity = files.credentials().ok().map(|credentials| issuer.identity(credentials));
    let state = CredentialState { identity, fingerprint: files.fingerprint(), error: files.error() };
    (state, issuer.should_retry_now(files.credentials().ok().filter(|_| is_new)))
}

impl Runner<'_> {
    fn handle(&self, event: Event) {
        let actions = self.machine.borrow_mut().handle(event, Uptime::now());
        for action in actions {
            match action {
                Action::Publish => return self.handle(Event::Published { error: self.publish() }),
                Action::Ask(call) => {
                    self.call.set(Some(call));
                    self.call_is_due.notify_one();
                }
                Action::RunHook => self.hook_is_due.notify_one(),
                Action::Reply(request, outcome) => drop(request.reply.map(|reply| reply.send(outcome))),
            }
        }
        self.timer_has_moved.notify_one();
        self.report();
    }

    fn publish(&self) -> Option<String> {
        let publish = || self.files.publish(&self.task.config, self.machine.borrow().record.as_ref());
        self.task.publishes.then(publish)?.err().map(|error| error.to_string())
    }

    fn report(&self) {
        let machine = self.machine.borrow();
        if let Some(findings) = machine.judge(Uptime::now(), Timestamp::now()) {
            self.task.reporter.post_with_figures(findings);
        }
        self.slot.share(Held { token: machine.token().cloned(), has_tried: machine.has_tried });
    }

    async fn wait(&self) {
        let (file_changes, mut clock_steps) =
            (self.task.changes.watch(self.files.paths()), self.task.clock_steps.clone());
        loop {
            let now = Uptime::now();
            let interval = shared_wait(self.machine.borrow().check_interval(now));
            let gap =
                self.machine.borrow().next_action_at(now).map_or(interval, |due| interval.min(due - now));
            tokio::select! {
                () = self.timer_has_moved.notified() => {}
                () = sleep(gap) => self.handle(Event::Wake),
                // A failed write is itself a change, so only the timer tries it again.
                () = file_changes.changed(), if self.machine.borrow().is_published() => self.handle(Event::Wake),
                Ok(()) = clock_steps.changed() => self.handle(Event::Refresh(vec![Request::default()])),
                () = self.slot.requested.notified() => self.handle(Event::Refresh(self.slot.requests.take())),
            }
        }
    }

    async fn ask<I: Issuer>(&self, mut issuer: I, mut files: CredentialFiles<I::Credentials>) {
        let subject = self.task.reporter.subject();
        loop {
            self.slot.last_round.set(Some(Instant::now()));
            tokio::select! {
                () = self.call_is_due.notified() => {}
                _ = timeout(shared_wait(READ_INTERVAL), files.changed()) => {}
            }
            let (credentials, retry_now) = read_credentials(&mut issuer, &mut files).await;
            self.handle(Event::CredentialsRead { credentials, retry_now });
            match self.call.take() {
                Some(Call::Fetch { force }) => {
                    let answer =
                        timeout(CALL_TIMEOUT, async { issuer.fetch(files.credentials()?, force).await });
                    let answer = answer.await.unwrap_or_else(|_| {
                        let message = format!("no request could be made within {}", human(CALL_TIMEOUT));
                        Err(Failure::new(
                            FailureKind::Other,
                            message,
                            "Check the issuer, and the network path to it",
                        ))
                    });
                    tracing::debug!(
                        "{subject}: {}",
                        answer.as_ref().map_or_else(|failure| &*failure.message, |_| "got a token")
                    );
                    self.handle(Event::Fetched { answer, wall: Timestamp::now() });
                }
                Some(Call::Verify(token)) => {
                    let is_alive = timeout(CALL_TIMEOUT, issuer.is_alive(&token)).await.unwrap_or_default();
                    if is_alive == Some(false) {
                        tracing::info!("{subject}: the issuer no longer accepts the token");
                    }
                    self.handle(Event::Verified(is_alive));
                }
                None => {}
            }
        }
    }

    async fn run_hooks(&self) {
        let Some(on_change) = &self.task.config.on_change else { return };
        loop {
            self.hook_is_due.notified().await;
            let lock = self.slot.hook_lock.clone().lock_owned().await;
            pause::wait_out(self.task.store).await;
            self.handle(Event::HookStarted);
            let on_change = on_change.clone();
            let variables = [
                ("HOSTKEEL_SUBJECT", self.task.reporter.subject().to_string()),
                ("HOSTKEEL_TOKEN_FILE", self.files.path(Format::Token).display().to_string()),
            ];
            // The run outlives a reload, and holds the lock so that the next task's run comes after it.
            let run = async move { (hook::run(&on_change, &variables, hook::AtExit::Kill).await, lock).0 };
            let Ok(outcome) = tokio::task::spawn_local(run).await else { return };
            self.handle(Event::HookEnded { error: outcome.err().map(|error| error.to_string()) });
        }
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.slot.last_round.set(None);
    }
}
