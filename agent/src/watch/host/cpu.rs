//! `host:cpu`

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use tokio::time::sleep;

use super::proc::{LargestUser, Proc};
use crate::duration::SECOND;
use crate::health::{Fault, Findings, Reason};
use crate::watch::{CannotLook, Now, Schedule, Watcher};

/// A start of several programs at once is over by then.
const GRACE: Duration = SECOND.saturating_mul(20);

/// The time between two readings, where the last look has left none.
const SAMPLE_TIME: Duration = Duration::from_millis(300);

pub struct CpuWatcher {
    proc: Proc,
    schedule: Schedule,
    last: Option<Reading>,
}

/// The times are ticks since the boot, over all CPUs.
#[derive(Clone, Copy)]
struct Reading {
    cpus: usize,
    total: u64,
    idle: u64,
    stolen: u64,
    demand: Demand,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Demand {
    /// The percentage of the last 10 s in which some program waited for a CPU.
    Pressure(f64),
    /// Red Hat's kernels keep no pressure figures by default.
    Load(f64),
}

pub struct Seen {
    cpus: usize,
    demand: Demand,
    /// Percentages of all CPU time since the last reading.
    busy: u64,
    stolen: u64,
    largest: Option<LargestUser>,
}

impl Seen {
    fn between(old: Reading, new: Reading) -> Self {
        let total = new.total.saturating_sub(old.total);
        let percent = |ticks: u64| (ticks * 100).checked_div(total).unwrap_or(0);
        Self {
            cpus: new.cpus,
            demand: new.demand,
            busy: percent(total.saturating_sub(new.idle.saturating_sub(old.idle))),
            stolen: percent(new.stolen.saturating_sub(old.stolen)),
            largest: None,
        }
    }

    /// A container that is held to its own CPU limit raises the pressure of an idle host, so the CPUs must be busy too.
    fn is_starved(&self, stands: bool) -> bool {
        let (pressure_level, load_level) = if stands { (80.0, 3.0) } else { (90.0, 4.0) };
        let is_demand_high = match self.demand {
            Demand::Pressure(percent) => percent >= pressure_level,
            Demand::Load(load) => load >= load_level * self.cpus as f64,
        };
        is_demand_high && self.busy >= 90
    }
}

impl CpuWatcher {
    pub fn new(proc: Proc, schedule: Schedule) -> Self {
        Self { proc, schedule, last: None }
    }

    async fn sample_users(&self) -> Result<Option<LargestUser>, CannotLook> {
        let before = self.proc.look("cpu", Usage::read).await?;
        sleep(SAMPLE_TIME).await;
        Ok(self.proc.look("cpu", Usage::read).await?.largest_since(&before))
    }
}

impl Watcher for CpuWatcher {
    type Seen = Seen;

    fn schedule(&self) -> Schedule {
        self.schedule
    }

    async fn look(&mut self) -> Result<Seen, CannotLook> {
        let old = match self.last {
            Some(last) => last,
            None => {
                let first = self.proc.look("cpu", read).await?;
                sleep(SAMPLE_TIME).await;
                first
            }
        };
        let new = self.proc.look("cpu", read).await?;
        self.last = Some(new);
        let mut seen = Seen::between(old, new);
        if seen.is_starved(true) {
            seen.largest = self.sample_users().await?;
        }
        Ok(seen)
    }

    fn judge(&self, seen: &Seen, now: &Now) -> Findings {
        judge(seen, now)
    }
}

fn read(proc: &Proc) -> anyhow::Result<Reading> {
    let stat = proc.text("stat")?;
    // The columns after the eighth count a part of the first two again.
    let ticks = Vec::from_iter(stat.split_whitespace().skip(1).take(8).map_while(|word| word.parse().ok()));
    let ticks: [u64; 8] = ticks.try_into().ok().context("cannot parse /proc/stat")?;
    let [_, _, _, idle, waiting_for_io, _, _, stolen] = ticks;
    let pressure = proc.text("pressure/cpu").unwrap_or_default();
    let pressure = pressure.split_whitespace().find_map(|word| word.strip_prefix("avg10=")?.parse().ok());
    let demand = match pressure {
        Some(percent) => Demand::Pressure(percent),
        None => Demand::Load(proc.load()?.last_minute),
    };
    let cpus = stat.lines().skip(1).filter(|line| line.starts_with("cpu")).count();
    Ok(Reading { cpus, total: ticks.iter().sum(), idle: idle + waiting_for_io, stolen, demand })
}

/// The ticks of the host, and of each process.
struct Usage {
    total: u64,
    processes: BTreeMap<u32, (String, u64)>,
}

impl Usage {
    fn read(proc: &Proc) -> anyhow::Result<Self> {
        let processes = proc.processes().map(|it| (it.pid, (it.name, it.cpu_ticks))).collect();
        Ok(Self { total: read(proc)?.total, processes })
    }

    /// Its amount is a percentage of all CPU time.
    fn largest_since(self, before: &Self) -> Option<LargestUser> {
        let used = self.processes.into_iter().map(|(pid, (name, ticks))| {
            (name, ticks.saturating_sub(before.processes.get(&pid).map_or(0, |(_, ticks)| *ticks)))
        });
        let LargestUser { name, amount } = LargestUser::among(used)?;
        let percent = (amount * 100).checked_div(self.total.saturating_sub(before.total))?;
        Some(LargestUser { name, amount: percent.min(100) })
    }
}

fn judge(seen: &Seen, now: &Now) -> Findings {
    let demand = match seen.demand {
        Demand::Pressure(percent) => format!("programs wait for a CPU {percent:.0}% of the time"),
        Demand::Load(load) => format!("the load is {load:.1}"),
    };
    let summary = format!("{}% of {} CPUs is in use, and {demand}", seen.busy, seen.cpus);
    let starved = seen.is_starved(now.stands(Reason::CpuStarved)).then(|| {
        let (cause, hint) = if seen.stolen >= 25 {
            let hint = "Use a VM size with CPUs of its own, or move the VM to another hypervisor";
            (format!("; the hypervisor withholds {}%", seen.stolen), hint)
        } else {
            let hint = "Stop or limit the largest user of CPU, or give the VM more";
            (LargestUser::clause(seen.largest.as_ref(), |percent| format!("{percent}%")), hint)
        };
        Fault::new(Reason::CpuStarved, format!("{summary}{cause}"), hint).after_grace(GRACE)
    });
    Findings::new(summary).with(starved)
}

#[cfg(test)]
mod tests {
    use super::super::proc::Tree;
    use super::*;

    #[test]
    fn the_host_is_starved_only_while_programs_wait_and_no_cpu_is_idle() {
        for (case, demand, busy, stands, is_starved) in [
            ("starved", Demand::Pressure(96.0), 100, false, true),
            ("busy", Demand::Pressure(70.0), 100, false, false),
            ("a container is held to its limit", Demand::Pressure(96.0), 20, false, false),
            ("not yet", Demand::Pressure(85.0), 100, false, false),
            ("not over yet", Demand::Pressure(85.0), 100, true, true),
            ("over", Demand::Pressure(70.0), 100, true, false),
            ("a long queue", Demand::Load(9.0), 100, false, true),
            ("a short queue", Demand::Load(5.0), 100, false, false),
            ("the load is a hung disk's", Demand::Load(40.0), 5, false, false),
        ] {
            let standing = Vec::from_iter(stands.then(|| Fault::new(Reason::CpuStarved, "", "")));
            let seen = Seen { cpus: 2, demand, busy, stolen: 0, largest: None };
            let reasons = judge(&seen, &Now { standing, ..Now::default() }).reasons();
            assert_eq!(reasons, Vec::from_iter(is_starved.then_some(Reason::CpuStarved)), "{case}");
        }
    }

    #[test]
    fn the_message_names_the_program_that_runs_now_or_the_hypervisor() {
        for (user, stolen, cause) in
            [(200, 0, "the largest user is miner, with 45%"), (100, 100, "the hypervisor withholds 50%")]
        {
            let tree = Tree::new(&[
                ("stat", "cpu  0 0 0 50 0 0 0 0 0 0\ncpu0 0\ncpu1 0\nintr 0"),
                ("pressure/cpu", "some avg10=96.20 avg60=1.00\nfull avg10=0.00"),
            ]);
            tree.add_process(1, "etcd", 1, 9000);
            let (old, before) = (read(&tree.proc()).unwrap(), Usage::read(&tree.proc()).unwrap());
            tree.write("stat", &format!("cpu  {user} 0 0 50 0 0 0 {stolen} 7 0\ncpu0 0\ncpu1 0\nintr 0"));
            tree.add_process(1, "etcd", 1, 9010);
            tree.add_process(2, "miner", 1, 90);
            let largest = Usage::read(&tree.proc()).unwrap().largest_since(&before);
            let seen = Seen { largest, ..Seen::between(old, read(&tree.proc()).unwrap()) };
            let expected =
                format!("100% of 2 CPUs is in use, and programs wait for a CPU 96% of the time; {cause}");
            assert_eq!(judge(&seen, &Now::default()).faults[0].message, expected);
        }
    }

    #[test]
    fn a_kernel_without_pressure_figures_is_judged_by_its_load() {
        let tree =
            Tree::new(&[("stat", "cpu  0 0 0 0 0 0 0 0\ncpu0 0"), ("loadavg", "9.50 1.00 1.00 9/177 5")]);
        assert_eq!(read(&tree.proc()).unwrap().demand, Demand::Load(9.5));
    }
}
