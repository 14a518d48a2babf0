//! What the commands print.

use std::io::{self, IsTerminal, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::{Exit, Failure, Outcome};
use crate::config::Selector;
use crate::duration::{SECOND, human};
use crate::health::{Condition, State};

#[derive(clap::Args)]
pub struct Selection {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// KIND:NAME, or KIND for all of that kind [default: everything]
    #[arg(value_name = "SUBJECT")]
    pub subjects: Vec<Selector>,
}

/// Unlike `print!`, it does not panic when the reader has left, as `head` does.
pub fn print(text: &str) -> Result<(), Failure> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::failed(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "hostkeel: {message}");
}

/// A selector that selects nothing is an error: silence must not pass for health.
pub fn select(mut conditions: Vec<Condition>, selectors: &[Selector]) -> Result<Vec<Condition>, Failure> {
    if let Some(idle) = selectors
        .iter()
        .find(|selector| !conditions.iter().any(|condition| selector.selects(&condition.subject)))
    {
        return Err(Failure::usage(format!("nothing is watched as {idle}")));
    }
    conditions.retain(|condition| {
        selectors.is_empty() || selectors.iter().any(|selector| selector.selects(&condition.subject))
    });
    Ok(conditions)
}

pub fn report(conditions: Vec<Condition>, selection: &Selection) -> Outcome {
    let conditions = select(conditions, &selection.subjects)?;
    let exit = Exit::of(&conditions);
    if selection.json {
        print_json(exit == Exit::Healthy, &conditions)?;
    } else {
        let coloured =
            io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        print(&table(&conditions, Timestamp::now(), coloured))?;
    }
    Ok(exit)
}

pub fn print_json(healthy: bool, conditions: &[Condition]) -> Result<(), Failure> {
    #[derive(Serialize)]
    struct Report<'a> {
        healthy: bool,
        conditions: &'a [Condition],
    }
    print(&(serde_json::to_string_pretty(&Report { healthy, conditions }).map_err(Failure::failed)? + "\n"))
}

fn table(conditions: &[Condition], now: Timestamp, coloured: bool) -> String {
    let width = |least: usize, cell: fn(&Condition) -> String| {
        conditions.iter().map(|row| cell(row).chars().count()).fold(least, usize::max)
    };
    let (states, subjects) = (width(5, |row| row.state.to_string()), width(7, |row| row.subject.to_string()));
    let mut text = format!("{:states$}  {:subjects$}  SINCE  DETAIL\n", "STATE", "SUBJECT");
    for Condition { subject, state, reason, since, message, hint } in conditions {
        let age = human(SECOND * now.duration_since(*since).as_secs().try_into().unwrap_or(0));
        let colour = match state {
            State::Ok => 32,
            State::Warn | State::Unknown => 33,
            State::Fail => 31,
        };
        let cell = if coloured {
            format!("\x1b[{colour}m{state:states$}\x1b[0m")
        } else {
            format!("{state:states$}")
        };
        let reason = if *state == State::Ok { String::new() } else { format!("{reason}: ") };
        text += &format!("{cell}  {subject:subjects$}  {age:5}  {reason}{message}\n");
        if !hint.is_empty() {
            text += &format!("{:states$}  {:subjects$}         {hint}\n", "", "");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Subject;
    use crate::health::{Board, Reason, Verdict};

    #[test]
    fn the_table_is_aligned_and_worst_first() {
        let board = Board::new(|_| ());
        board.reporter(Subject::agent()).post(Verdict::ok("fine"));
        board.reporter(Subject::new("mount", "etcd-main")).post(Verdict::new(
            Reason::ReadOnly,
            "refuses writes",
            "Run fsck",
        ));
        let expected = "\
STATE  SUBJECT          SINCE  DETAIL
fail   mount:etcd-main  4m     ReadOnly: refuses writes
                               Run fsck
ok     agent:self       4m     fine
";
        assert_eq!(table(&board.conditions(), Timestamp::now() + 250 * SECOND, false), expected);
    }
}
