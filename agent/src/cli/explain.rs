//! `hostkeel explain`

use super::{Exit, Failure, Outcome, output};
use crate::health::{Description, Reason};
use crate::text::wrap;

#[derive(clap::Args)]
pub struct Args {
    /// A reason that `status` shows, such as ReadOnly [default: all]
    reason: Option<String>,
}

pub fn run(Args { reason }: Args) -> Outcome {
    let reasons = match reason {
        Some(name) => &[find(&name)?],
        None => Reason::ALL,
    };
    let width = output::terminal_width().unwrap_or(usize::MAX).saturating_sub(2);
    let explain = |reason: &Reason| {
        let Description { state, kinds, title, meaning, remedy } = reason.description();
        let lines = [wrap(meaning, width), wrap(remedy, width)].concat();
        format!("{reason} ({state}; {kinds}): the subject {title}\n  {}\n", lines.join("\n  "))
    };
    output::print(&Vec::from_iter(reasons.iter().map(explain)).join("\n")).map(|()| Exit::Healthy)
}

fn find(name: &str) -> Result<Reason, Failure> {
    // `status` prints a colon after the reason, which is easily copied with it.
    let typed = format!("{:.100}", name.trim().trim_end_matches(':'));
    let distance =
        |reason: &Reason| strsim::osa_distance(&reason.to_string().to_lowercase(), &typed.to_lowercase());
    match Reason::ALL.iter().copied().min_by_key(distance).unwrap_or(Reason::Ok) {
        reason if distance(&reason) == 0 => Ok(reason),
        nearest => Err(Failure::usage(format!("there is no reason {typed:?}; the nearest is {nearest}"))),
    }
}
