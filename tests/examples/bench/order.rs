//! Writes `agent/function-order.ld`, from the functions that the usual load and the full config run.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::thread::sleep;
use std::time::Duration;

use hostkeel_tests::agent::{Agent, binary, repository};
use hostkeel_tests::imds::Imds;

use crate::control_plane::ControlPlane;
use crate::host::Host;
use crate::trace::{self, Function};

const HEAD: &str = "/* `tests/bench order` writes this file; do not edit it. See build.rs. */
SECTIONS { .text.hot : {
";

/// A shorter pattern may take in this many bytes of functions that did not run.
const SLACK: u64 = 64;

pub fn run() {
    let imds = Imds::caching(86400);
    let usual = addresses_run_by(Host::agent(&Host::config(&imds)));
    let plane = ControlPlane::start(1, 86400);
    let node = &plane.cluster.nodes[0];
    let full = &addresses_run_by(plane.agent(node, &plane.config(node))) | &usual;

    let mut functions = trace::functions(binary().to_str().unwrap());
    functions.iter_mut().for_each(|function| function.symbol = without_hashes(&function.symbol));
    functions.sort_by(|one, other| one.symbol.cmp(&other.symbol));
    let group = |title: &str, new: &HashSet<u64>, hot| {
        let wanted = functions.iter().filter(|function| new.contains(&function.address));
        let patterns =
            BTreeSet::from_iter(wanted.map(|function| shortest_prefix(&function.symbol, &functions, hot)));
        let lines = String::from_iter(
            patterns.iter().map(|pattern| format!(".text.{}*\n", pattern.trim_end_matches('*'))),
        );
        format!("/* {title} */\n*(\n{lines})\n")
    };
    let (first, second) =
        (group("The usual load", &usual, &usual), group("The full config", &(&full - &usual), &full));
    let text = format!("{HEAD}{first}*(.text.unlikely.*)\n{second}}} }} INSERT BEFORE .text;\n");
    fs::write(repository("agent/function-order.ld"), text).unwrap();
}

fn addresses_run_by(mut agent: Agent) -> HashSet<u64> {
    let (tracer, log) = (std::env::current_exe().unwrap(), agent.path("trace"));
    agent.launch_with([tracer, "trace".into(), log.clone()].map(|word| word.display().to_string()).into());
    agent.start();
    agent.cli(&["wait", "--timeout=30s"]).success();
    agent.cli(&["refresh", "storage"]).success();
    // Long enough for the timers.
    sleep(Duration::from_secs(65));
    fs::read_to_string(log).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

/// A crate's hash, `Cs…_`, changes with the compiler and with the crate's version. It moves the back references, `B…_`.
fn without_hashes(symbol: &str) -> String {
    let replace = |text: &str, mark: &str, max_length: usize| {
        let mut parts = text.split(mark);
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |done, part| match part.split_once('_') {
            Some((hash, rest)) if hash.len() <= max_length => format!("{done}{mark}*_{rest}"),
            _ => format!("{done}{mark}{part}"),
        })
    };
    replace(&replace(symbol.split('.').next().unwrap(), "Cs", 11), "B", 2)
}

/// `functions` are sorted by their symbols.
fn shortest_prefix<'a>(symbol: &'a str, functions: &[Function], hot: &HashSet<u64>) -> &'a str {
    let takes_too_much = |&length: &usize| {
        let from = functions.partition_point(|function| *function.symbol < symbol[..length]);
        let matched =
            functions[from..].iter().take_while(|function| function.symbol.starts_with(&symbol[..length]));
        let mut total = 0;
        matched.filter(|function| !hot.contains(&function.address)).any(|function| {
            total += function.size;
            total > SLACK
        })
    };
    &symbol[..Vec::from_iter(0..symbol.len()).partition_point(takes_too_much)]
}
