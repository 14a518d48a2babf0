//! `hostkeel maintenance`

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::future::{join_all, try_join_all};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{Exit, Failure, Outcome, output, wake_agent};
use crate::act::maintenance::{self, Maintenance};
use crate::act::silence;
use crate::config::Subject;
use crate::daemon::Runner;
use crate::daemon::control::{self, Request, Response};
use crate::duration::{self, DAY, SECOND, human};
use crate::health::Reason;
use crate::host::store::Store;
use crate::remote::etcd::Turn;
use crate::text::printable;
use crate::watch::Config;
use crate::watch::api_servers::{self, Others};
use crate::watch::etcd::config::Etcd;
use crate::watch::etcd::gate::Gate;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Wait until this node may go down, and take the cluster's one turn
    Begin(BeginArgs),
    /// Give the turn back
    End,
}

#[derive(clap::Args)]
pub struct BeginArgs {
    /// Exit with 1 after waiting this long
    #[arg(long, value_name = "D", default_value = "30m", value_parser = duration::parse)]
    timeout: Duration,
    /// The turn lapses after this long, 1d at most
    #[arg(long = "for", value_name = "D", default_value = "30m", value_parser = parse_term)]
    term: Duration,
    /// Go on where the cluster is too small to work without this node
    #[arg(long)]
    allow_downtime: bool,
}

/// An obstacle that no waiting would remove.
#[derive(Debug, thiserror::Error)]
#[error("{0}, so the cluster is down for as long as this node is; pass --allow-downtime to accept that")]
struct TooSmall(String);

fn parse_term(text: &str) -> anyhow::Result<Duration> {
    let term = duration::parse(text)?;
    ensure!((SECOND..=DAY).contains(&term), "a turn lasts between 1s and 1d");
    Ok(term)
}

pub async fn run(command: Command, config: &Config) -> Outcome {
    let store = Store::new(config);
    let words = match command {
        Command::Begin(args) => begin(&args, config, &store).await?,
        Command::End => end(config, &store).await?,
    };
    output::print(&words).map(|()| Exit::Healthy)
}

async fn begin(args: &BeginArgs, config: &Config, store: &Store) -> Result<String, Failure> {
    // An agent with another state_dir would page for the reboot.
    wake_agent(config).await?;
    let (deadline, mut last_obstacle) = (Instant::now() + args.timeout, String::new());
    loop {
        let obstacle = match try_to_begin(args, config, store).await {
            Ok(Maintenance { until, .. }) => {
                // The turn is taken, so nothing may fail the command any more.
                let _ = wake_agent(config).await;
                return Ok(format!("This node has the turn until {until:.0}, and may go down.\n"));
            }
            Err(error) if error.is::<TooSmall>() => return Err(Failure::failed(error)),
            Err(error) => format!("{error:#}"),
        };
        if Instant::now() >= deadline {
            return Err(Failure::failed(format!("gave up after {}: {obstacle}", human(args.timeout))));
        }
        if obstacle != last_obstacle {
            output::complain(&printable(&format!("waiting: {obstacle}")));
            last_obstacle = obstacle;
        }
        // At random, or the nodes that wait would always come in the same order.
        sleep(SECOND.mul_f64(1.0 + fastrand::f64()).min(deadline - Instant::now())).await;
    }
}

async fn try_to_begin(args: &BeginArgs, config: &Config, store: &Store) -> anyhow::Result<Maintenance> {
    let gates = open_gates(config, store).await?;
    check_size(&gates, args)?;
    check_node_would_come_back(config, store).await?;
    for gate in &gates {
        gate.check_turn_is_free().await.with_context(|| format!("etcd:{}", gate.name))?;
    }
    check_cluster(&gates, args, config, store).await?;

    let since = Timestamp::now();
    let (record, mut taken) = (Maintenance { since, until: since + args.term }, Vec::<Turn>::new());
    let take = async {
        // In the order of their names, so that two nodes cannot each take one.
        for gate in &gates {
            taken.push(gate.take_turn(args.term).await.with_context(|| format!("etcd:{}", gate.name))?);
        }
        // Only what is seen with the turn in hand counts: another node may have just gone down.
        check_cluster(&open_gates(config, store).await?, args, config, store).await?;
        maintenance::set(store, Some(record)).await.context("cannot record the turn")
    };
    let Err(obstacle) = take.await else { return Ok(record) };
    for (gate, turn) in gates.iter().zip(&taken).filter(|(gate, _)| !gate.has_turn()) {
        if let Err(error) = gate.give_back(turn).await {
            output::complain(&printable(&format!("the turn stays taken until `maintenance end`: {error}")));
        }
    }
    Err(obstacle)
}

async fn open_gates<'a>(config: &'a Config, store: &Store) -> anyhow::Result<Vec<Gate<'a>>> {
    let gates = config.all::<Etcd>().map(async |(name, etcd)| {
        Gate::open(name, etcd, store).await.with_context(|| format!("etcd:{name}"))
    });
    try_join_all(gates).await
}

/// Says whether the cluster is too small to work without this node, and the operator accepts that.
fn check_size(gates: &[Gate], args: &BeginArgs) -> Result<bool, TooSmall> {
    let small = gates.iter().find_map(|gate| Some((gate.name, gate.too_few_voters()?)));
    let why = match small {
        Some((name, voters)) => format!("etcd:{name} has fewer than three voters ({voters})"),
        None if gates.is_empty() => "this node has no etcd, as with SQLite".into(),
        None => return Ok(false),
    };
    if args.allow_downtime { Ok(true) } else { Err(TooSmall(why)) }
}

async fn check_cluster(
    gates: &[Gate<'_>],
    args: &BeginArgs,
    config: &Config,
    store: &Store,
) -> anyhow::Result<()> {
    for gate in gates {
        gate.check_quorum_remains().await.with_context(|| format!("etcd:{}", gate.name))?;
    }
    let is_downtime_accepted = check_size(gates, args)?;
    let Some(local) = api_servers::local(config).await.filter(|_| !is_downtime_accepted) else {
        return Ok(());
    };
    match api_servers::ask_others(local, config.all(), store).await? {
        Others::OneIsReady => Ok(()),
        Others::NoneKnown if args.allow_downtime => Ok(()),
        Others::NoneKnown => {
            bail!("no other API server is known; if this is the only one, pass --allow-downtime")
        }
        Others::NoneIsReady(answers) => bail!("no other API server is ready: {answers}"),
    }
}

async fn check_node_would_come_back(config: &Config, store: &Store) -> anyhow::Result<()> {
    let can_tell = |subject: &Subject| ["program", "mount"].contains(&subject.kind());
    let conditions = match control::ask(&config.runtime_dir, Request::Status).await {
        Ok(Response::Conditions(conditions)) => conditions,
        // No agent runs, so the command looks for itself.
        _ => {
            let runner = Runner::for_command(config);
            let sections = config.sections.iter().filter(|(subject, _)| can_tell(subject));
            join_all(sections.map(|(subject, section)| runner.check(subject, section))).await;
            runner.board.conditions()
        }
    };
    let silenced = silence::current(store).await;
    let mut judged =
        conditions.iter().filter(|found| can_tell(&found.subject) && !silenced.contains_key(&found.subject));
    let obstacle = judged.find_map(|condition| {
        let fault =
            condition.faults().find(|fault| matches!(fault.reason, Reason::WontRestart | Reason::Pending))?;
        let (subject, reason, message) = (&condition.subject, fault.reason, &fault.message);
        Some(anyhow!(
            "{subject} is {reason}: {message}; to go on all the same, run `hostkeel silence {subject} 1h`"
        ))
    });
    obstacle.map_or(Ok(()), Err)
}

async fn end(config: &Config, store: &Store) -> Result<String, Failure> {
    let had_record = maintenance::current(store).await.is_some();
    maintenance::set(store, None)
        .await
        .context("cannot record the end of the turn")
        .map_err(Failure::failed)?;
    let give_back = config.all::<Etcd>().map(async |(name, etcd)| {
        let outcome = async { Gate::open(name, etcd, store).await?.end_turn().await };
        outcome
            .await
            .with_context(|| format!("cannot give the turn back in etcd:{name}, where it lapses by itself"))
    });
    let outcomes = join_all(give_back).await;
    wake_agent(config).await?;
    let had_turns: Vec<bool> = outcomes.into_iter().collect::<Result<_, _>>().map_err(Failure::failed)?;
    let had_turn = had_record || had_turns.contains(&true);
    Ok(if had_turn { "The turn is given back.\n" } else { "This node did not have the turn.\n" }.into())
}
