//! All the tasks that follow the config.

use std::rc::Rc;

use super::sections::Sections;
use super::supervise::Task;
use super::{Runner, leftovers};
use crate::config::{Hook, Metrics};
use crate::health::Troubles;
use crate::report::metrics;
use crate::report::on_condition::OnCondition;
use crate::token::endpoint;
use crate::watch::Config;

#[derive(Default)]
pub(super) struct Services {
    sections: Sections,
    endpoint: Option<Task<endpoint::Settings>>,
    metrics: Option<Task<Metrics>>,
    on_condition: Option<Task<Hook>>,
}

impl Services {
    pub async fn converge(
        &mut self,
        config: &Config,
        runner: &Runner,
        troubles: &Troubles,
        on_condition: &Rc<OnCondition>,
    ) {
        runner.board.set_startup_grace(config.startup_grace);
        let start = Starter { runner, troubles };

        let queue = on_condition.clone();
        queue.enable(config.on_condition().is_some(), &runner.board);
        let deliver = async move |hook, runner: &Runner, troubles: &Troubles| {
            queue.deliver(&hook, &runner.context.store, troubles.entry("on_condition")).await
        };
        Task::converge(&mut self.on_condition, config.on_condition(), |hook| {
            start.task("hook task", hook, deliver)
        })
        .await;

        self.sections.stop_outdated(runner, config).await;
        runner.board.set_warn_only(config.warn_only.clone());
        self.sections.start_missing(runner, config);

        let serve = async |settings, runner: &Runner, troubles: &Troubles| {
            endpoint::run(settings, &runner.context.tokens, &runner.context.changes, troubles).await
        };
        Task::converge(&mut self.endpoint, endpoint::Settings::of(config, config.all()), |settings| {
            start.task("endpoint task", settings, serve)
        })
        .await;

        let export = async |settings, runner: &Runner, troubles: &Troubles| {
            metrics::run(settings, runner.context.runtime_dir.clone(), runner.board.clone(), troubles).await
        };
        Task::converge(&mut self.metrics, Some(config.metrics.clone()), |settings| {
            start.task("metrics task", settings, export)
        })
        .await;
        leftovers::remove(config);
    }
}

/// Starts tasks that have no subject, and so report a panic under `agent:self`.
struct Starter<'a> {
    runner: &'a Runner,
    troubles: &'a Troubles,
}

impl Starter<'_> {
    fn task<S: Clone + 'static>(
        &self,
        part: &'static str,
        settings: S,
        work: impl AsyncFn(S, &Runner, &Troubles) + 'static,
    ) -> Task<S> {
        let (runner, troubles, trouble) =
            (self.runner.clone(), self.troubles.clone(), self.troubles.entry(part));
        Task::start(
            settings,
            async move |settings| work(settings, &runner, &troubles).await,
            move |verdict| trouble.set(verdict),
        )
    }
}
