//! One task for each section of the config, in the daemon and in commands alike.

use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::sync::watch::Sender;

use super::supervise::Task;
use crate::config::{Config, Section, Subject};
use crate::health::{Board, Verdict};
use crate::host::changes::Changes;
use crate::host::store::Store;
use crate::token::{self, Tokens};
use crate::watch::{self, Context, Driver, Mode};

#[derive(Clone)]
pub struct Runner {
    pub context: Rc<Context>,
    pub board: Rc<Board>,
    /// Makes every watcher look now.
    pub(super) wake: Sender<()>,
    /// Makes every token's worker ask now.
    pub(super) clock_steps: Sender<()>,
}

impl Runner {
    pub(super) fn new(config: &Config, mode: Mode, board: Rc<Board>, changes: Changes) -> Self {
        let context = Context {
            mode,
            runtime_dir: config.runtime_dir.clone(),
            store: Store::new(config),
            changes,
            tokens: Tokens::default(),
        };
        Self { context: Rc::new(context), board, wake: Sender::default(), clock_steps: Sender::default() }
    }

    /// For a command: nothing is published, and a token is fetched only once it is asked for.
    pub fn for_command(config: &Config) -> Self {
        let runner = Self::new(config, Mode::Check, Board::new(|_| ()), Changes::default());
        for (subject, section) in
            config.sections.iter().filter(|(_, section)| matches!(section, Section::Token(_)))
        {
            let (runner, subject, section) = (runner.clone(), subject.clone(), section.clone());
            tokio::task::spawn_local(async move {
                runner.context.tokens.wanted(subject.name()).await;
                runner.run(subject, section).await;
            });
        }
        runner
    }

    /// Judges one section once.
    pub async fn check(&self, subject: &Subject, section: &Section) {
        self.announce(subject);
        match section {
            Section::Token(_) => self.context.tokens.handle(subject.name()).tried().await,
            _ => self.run(subject.clone(), section.clone()).await,
        }
    }

    fn announce(&self, subject: &Subject) {
        if !self.board.has(subject) {
            self.board.reporter(subject.clone()).post(Verdict::pending("not looked at yet"));
        }
    }

    async fn run(&self, subject: Subject, section: Section) {
        let (Context { mode, runtime_dir, store, changes, tokens }, reporter) =
            (&*self.context, self.board.reporter(subject));
        // Boxed, or every task would be as large as the largest of them.
        match section {
            Section::Token(config) => {
                let (publishes, clock_steps) = (*mode == Mode::Run, self.clock_steps.subscribe());
                Box::pin(
                    token::Task {
                        config,
                        reporter,
                        publishes,
                        runtime_dir,
                        store,
                        changes,
                        tokens,
                        clock_steps,
                    }
                    .run(),
                )
                .await;
            }
            _ => {
                let driver = Driver { mode: *mode, reporter, wake: self.wake.subscribe() };
                Box::pin(watch::run(section, self.context.clone(), driver)).await;
            }
        }
    }

    fn start(&self, subject: &Subject, section: Section) -> Task<Section> {
        let (runner, own, reporter) = (self.clone(), subject.clone(), self.board.reporter(subject.clone()));
        let work = async move |section| runner.run(own.clone(), section).await;
        Task::start(section, work, move |verdict| {
            verdict.into_iter().for_each(|verdict| reporter.post(verdict))
        })
    }
}

#[derive(Default)]
pub(super) struct Sections(BTreeMap<Subject, Task<Section>>);

impl Sections {
    /// Stops and starts only what differs.
    pub async fn converge(&mut self, runner: &Runner, config: &Config) {
        let outdated =
            self.0.extract_if(.., |subject, task| config.sections.get(subject) != Some(&task.settings));
        for (subject, task) in outdated.collect::<Vec<_>>() {
            let (old, reporter) = (task.settings.clone(), runner.board.reporter(subject.clone()));
            task.stop().await;
            match (old, config.sections.contains_key(&subject)) {
                // The host's disks are the same ones as before.
                (Section::HostMounts(_), true) => {}
                (_, true) => reporter.post(Verdict::pending("its section has changed")),
                (old, false) => {
                    reporter.retain(|_| false);
                    if let Section::Token(_) = old {
                        token::Files::new(&config.runtime_dir, subject.name()).withdraw();
                    }
                }
            }
        }
        // Tokens come first.
        let (tokens, others): (Vec<_>, Vec<_>) =
            config.sections.iter().partition(|(_, section)| matches!(section, Section::Token(_)));
        for (subject, section) in tokens.into_iter().chain(others) {
            self.0.entry(subject.clone()).or_insert_with(|| {
                runner.announce(subject);
                runner.start(subject, section.clone())
            });
        }
    }
}
