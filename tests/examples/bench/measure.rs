//! Figures about a process, and how they are printed.

use std::fs;
use std::time::{Duration, Instant};

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

pub fn row(what: &str, figure: impl std::fmt::Display) {
    println!("{what:<58} {figure}");
}

/// A number from `/proc/PID/status`; 0 once the process has ended.
pub fn status(pid: u32, key: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let line = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok()).unwrap_or(0.0)
}

pub fn mebibytes(pid: u32, key: &str) -> f64 {
    status(pid, key) / 1024.0
}

/// User and system time so far. That of the children that have ended is known only in ticks of 10 ms.
fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(13).take(2);
    let own = clock_getcpuclockid(Pid::from_raw(pid.cast_signed())).unwrap().now().unwrap();
    Duration::from(own).as_secs_f64() + ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// The percentage of a core that each process uses while `work` runs.
pub fn cpu_during<const N: usize>(pids: [u32; N], work: impl FnOnce()) -> [f64; N] {
    let (before, start) = (pids.map(cpu_seconds), Instant::now());
    work();
    std::array::from_fn(|n| (cpu_seconds(pids[n]) - before[n]) / start.elapsed().as_secs_f64() * 100.0)
}

/// In milliseconds.
pub fn percentile(times: &mut [Duration], percent: usize) -> f64 {
    times.sort();
    times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0
}

pub fn spread(mut times: Vec<Duration>) -> String {
    format!(
        "median {:.1} ms, p99 {:.1} ms, of {}",
        percentile(&mut times, 50),
        percentile(&mut times, 99),
        times.len()
    )
}

/// The time from the start of `cause` until `path` exists, if that is within `limit`.
pub fn time_until_exists(path: &std::path::Path, limit: Duration, cause: impl FnOnce()) -> Option<Duration> {
    let start = Instant::now();
    cause();
    while start.elapsed() < limit {
        if path.exists() {
            return Some(start.elapsed());
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    None
}
