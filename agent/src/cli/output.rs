//! What the commands print.

use std::io::{self, IsTerminal, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::selection::Selection;
use super::{Exit, Failure, Outcome};
use crate::config::Subject;
use crate::duration::{SECOND, human};
use crate::health::{Condition, Fault, State};
use crate::text::wrap;

/// A narrower column of details would be harder to read than lines that run over.
const MIN_DETAIL_WIDTH: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print one line that names the present faults
    #[arg(long, conflicts_with = "json")]
    short: bool,
    #[command(flatten)]
    pub selection: Selection,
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

/// The width of the terminal. Output that goes elsewhere is not wrapped.
pub fn terminal_width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    (size.ws_col > 0).then_some(size.ws_col.into())
}

pub fn report(conditions: Vec<Condition>, args: &Args) -> Outcome {
    let conditions = args.selection.select(conditions)?;
    let exit = args.selection.worst_obstacle(&conditions).map_or(Exit::Healthy, |(exit, ..)| exit);
    if args.json {
        print_json(exit == Exit::Healthy, &conditions)?;
    } else if args.short {
        print(&(crate::report::summary(&conditions) + "\n"))?;
    } else {
        let coloured =
            io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        print(&table(&conditions, Timestamp::now(), coloured, terminal_width()))?;
    }
    Ok(exit)
}

pub fn print_json(healthy: bool, conditions: &[Condition]) -> Result<(), Failure> {
    #[derive(Serialize)]
    struct Report<'a> {
        healthy: bool,
        host: String,
        time: String,
        conditions: &'a [Condition],
    }
    let (host, time) = (crate::host::name(), format!("{:.3}", Timestamp::now()));
    let json = serde_json::to_string_pretty(&Report { healthy, host, time, conditions });
    print(&(json.map_err(Failure::failed)? + "\n"))
}

pub fn table(conditions: &[Condition], now: Timestamp, coloured: bool, width: Option<usize>) -> String {
    let conditions = symptoms_under_causes(conditions);
    let widest = |least: usize, cell: fn(&Condition) -> String| {
        conditions.iter().map(|row| cell(row).chars().count()).fold(least, usize::max)
    };
    let (states, subjects) = (widest(5, |row| row.state.to_string()), widest(7, subject_cell));
    let mut text = format!("{:states$}  {:subjects$}  SINCE  DETAIL\n", "STATE", "SUBJECT");
    // With little room beside the columns, the details go below them.
    let columns = states + subjects + 11;
    let indent = if width.is_some_and(|width| width < columns + MIN_DETAIL_WIDTH) { 4 } else { columns };
    let (room, line_break) =
        (width.map_or(usize::MAX, |width| width.saturating_sub(indent)), format!("\n{:indent$}", ""));
    for &condition @ Condition { worst: Fault { state, since, .. }, .. } in &conditions {
        let subject = subject_cell(condition);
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
        let silence =
            condition.silenced_until.map(|until| format!("Its pages are silenced until {until:.0}"));
        let lines: Vec<_> =
            condition.entries().flat_map(details).chain(silence).flat_map(|line| wrap(&line, room)).collect();
        let gap = if indent == columns { "  " } else { &line_break };
        text += &format!("{cell}  {subject:subjects$}  {age:5}{gap}{}\n", lines.join(&line_break));
    }
    text
}

fn symptoms_under_causes(conditions: &[Condition]) -> Vec<&Condition> {
    let place = |subject: &Subject| conditions.iter().position(|row| row.subject == *subject);
    let mut rows = Vec::from_iter(conditions.iter().enumerate());
    // A failure never goes down among the warnings.
    let cause_above =
        |own: usize, row: &Condition| place(row.caused_by.as_ref()?).filter(|&cause| cause < own);
    rows.sort_by_cached_key(|&(own, row)| (cause_above(own, row).unwrap_or(own), own));
    rows.into_iter().map(|(_, row)| row).collect()
}

fn subject_cell(condition: &Condition) -> String {
    format!("{}{}", if condition.caused_by.is_some() { "  " } else { "" }, condition.subject)
}

fn details(Fault { state, reason, message, hint, caused_by, .. }: &Fault) -> impl Iterator<Item = String> {
    let first = if *state == State::Ok { message.clone() } else { format!("{reason}: {message}") };
    let cause = caused_by.as_ref().map(|cause| format!("Caused by {cause}"));
    [first].into_iter().chain(cause).chain([hint.clone()]).filter(|line| !line.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::{Board, Findings, Reason};

    #[test]
    fn the_table_is_aligned_and_worst_first() {
        let board = Board::new(|_| ());
        board.reporter(Subject::agent()).post(Findings::new("fine"));
        board.reporter(Subject::new("mount", "etcd-main")).post(Fault::new(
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
        let table = |width| table(&board.conditions(), Timestamp::now() + 250 * SECOND, false, width);
        assert_eq!(table(None), expected);
        assert_eq!(table(Some(80)), expected);

        let long = Fault::new(Reason::LowSpace, "one two three four five six seven eight", "Delete files");
        let both = Findings::default().with([long, Fault::new(Reason::FsErrors, "3 errors", "")]);
        board.reporter(Subject::new("mount", "etcd-main")).post(both);
        let wrapped = "\
warn   mount:etcd-main  4m     FsErrors: 3 errors
                               LowSpace: one two three four five
                               six seven eight
                               Delete files
";
        assert!(table(Some(65)).contains(wrapped), "{}", table(Some(65)));
        assert!(table(Some(40)).lines().all(|line| line.len() <= 40), "{}", table(Some(40)));
    }

    #[test]
    fn a_symptom_stands_under_its_cause() {
        let row = |kind, reason, cause: Option<&str>| {
            let caused_by = cause.map(|kind| Subject::new(kind, "a"));
            Condition::new(Subject::new(kind, "a"), Fault { caused_by, ..Fault::new(reason, "bad", "") })
        };
        let rows = [
            row("mount", Reason::Full, None),
            row("route", Reason::NoRoute, None),
            row("etcd", Reason::Unhealthy, Some("mount")),
        ];
        let expected = "\
STATE  SUBJECT   SINCE  DETAIL
fail   mount:a   9s     Full: bad
fail     etcd:a  9s     Unhealthy: bad
                        Caused by mount:a
fail   route:a   9s     NoRoute: bad
";
        assert_eq!(table(&rows, Timestamp::default() + 9 * SECOND, false, None), expected);
    }
}
