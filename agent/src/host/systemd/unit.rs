//! A unit, as `systemctl show` prints it. It cannot be printed, since flags and variables hold secrets.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::host::clock::Uptime;
use crate::host::process::Process;
use crate::input;

pub(super) const PROPERTIES: &str = "LoadState,ActiveState,SubState,UnitFileState,Result,Job,MainPID,NRestarts,\
    InvocationID,ExecMainCode,ExecMainStatus,ExecMainStartTimestampMonotonic,ExecMainExitTimestampMonotonic,\
    ExecStart,Environment,EnvironmentFiles,WantedBy,RequiredBy,BoundBy,UpheldBy,TriggeredBy";

#[derive(Clone, Default)]
pub struct Unit {
    /// `loaded`, `not-found`, `masked`, `bad-setting` or `error`.
    pub load_state: String,
    /// `active`, `reloading`, `activating`, `deactivating`, `inactive` or `failed`.
    pub active_state: String,
    pub sub_state: String,
    /// As `systemctl is-enabled` says it.
    pub file_state: String,
    /// The units that start it.
    pub started_by: Vec<String>,
    /// Of the last run: `success`, `exit-code`, `oom-kill`, `start-limit-hit` and so on.
    pub result: String,
    /// systemd is about to start or stop it.
    pub has_job: bool,
    pub process: Option<Process>,
    /// systemd's own restarts, since it was last started by a command or at boot.
    pub restarts: u32,
    /// Marks the journal's lines of the last run.
    pub invocation: String,
    /// When the main process last started.
    pub started: Option<Uptime>,
    /// When and how that process ended.
    pub ended: Option<(Uptime, Ending)>,
    /// Each with whether it may be absent.
    pub environment_files: Vec<(PathBuf, bool)>,
    environment: String,
    command: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Code(i32),
    Signal(i32),
    OutOfMemory,
}

impl Unit {
    pub fn parse(text: &str) -> Self {
        let all = |name: &'static str| {
            text.lines().filter_map(move |line| line.strip_prefix(name)?.strip_prefix('='))
        };
        let word = |name| all(name).next().unwrap_or_default();
        let time = |name| {
            let micros = word(name).parse().ok().filter(|&micros| micros > 0)?;
            Some(Uptime(Duration::from_micros(micros)))
        };
        let status = word("ExecMainStatus").parse().unwrap_or(0);
        // The code is waitid's `si_code`.
        let ending = match word("ExecMainCode") {
            _ if word("Result") == "oom-kill" => Ending::OutOfMemory,
            "2" | "3" => Ending::Signal(status),
            _ => Ending::Code(status),
        };
        let file = |line: &str| {
            let (path, rest) = line.rsplit_once(" (ignore_errors=")?;
            Some((path.into(), rest == "yes)"))
        };
        let starters = ["WantedBy", "RequiredBy", "BoundBy", "UpheldBy", "TriggeredBy"].map(word);
        let command = word("ExecStart").split_once("argv[]=").and_then(|(_, rest)| rest.split(" ; ").next());
        Self {
            load_state: word("LoadState").into(),
            active_state: word("ActiveState").into(),
            sub_state: word("SubState").into(),
            file_state: word("UnitFileState").into(),
            started_by: Vec::from_iter(
                starters.into_iter().flat_map(str::split_whitespace).map(String::from),
            ),
            result: word("Result").into(),
            has_job: !matches!(word("Job"), "" | "0"),
            process: word("MainPID").parse().ok().and_then(Process::with_id),
            restarts: word("NRestarts").parse().unwrap_or(0),
            invocation: word("InvocationID").into(),
            started: time("ExecMainStartTimestampMonotonic"),
            ended: time("ExecMainExitTimestampMonotonic").map(|at| (at, ending)),
            environment_files: all("EnvironmentFiles").filter_map(file).collect(),
            environment: word("Environment").into(),
            command: command.unwrap_or_default().into(),
        }
    }

    /// The variables of its next start. It reads the environment files, and so blocks.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let mut assignments = split_words(&self.environment);
        for (path, _) in &self.environment_files {
            let text = input::read_text(path).unwrap_or_default().replace("\\\n", "");
            let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
            assignments.extend(lines.filter_map(|line| {
                let (name, value) = line.split_once('=')?;
                Some(format!("{}={}", name.trim(), unquote(value.trim())))
            }));
        }
        let pairs = assignments.iter().filter_map(|assignment| assignment.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// The command of its next start, with the variables filled in. It blocks.
    pub fn command_line(&self) -> Vec<String> {
        let variables = self.variables();
        // `$NAME` stands for any number of words, and `${NAME}` for a part of one.
        let expand = |word: &str| match word.strip_prefix('$').filter(|name| !name.starts_with('{')) {
            Some(name) => variables.get(name).map(|value| split_words(value)).unwrap_or_default(),
            None => {
                let mut pieces = word.split("${");
                let mut filled = pieces.next().unwrap_or_default().to_owned();
                for (name, rest) in pieces.filter_map(|piece| piece.split_once('}')) {
                    filled.extend([variables.get(name).map_or("", String::as_str), rest]);
                }
                vec![filled]
            }
        };
        self.command.split_whitespace().flat_map(expand).collect()
    }
}

fn unquote(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(value)
}

/// Splits at spaces outside quotes, and drops the quotes.
fn split_words(text: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut open_quote = None;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let word = words.last_mut().expect("it starts with one word");
        match (c, open_quote) {
            ('\\', _) => word.extend(chars.next()),
            ('"' | '\'', None) => open_quote = Some(c),
            (_, Some(quote)) if c == quote => open_quote = None,
            (_, None) if c.is_whitespace() => words.push(String::new()),
            _ => word.push(c),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_has_its_variables_filled_in_and_a_file_wins() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}# EXTRA=no\r\nEXTRA=\"--a=1 \\\r\n --b='x y'\"\r\nDIR = /var\r\n")
            .unwrap();
        let unit = Unit::parse(&format!(
            "ExecStart={{ path=/bin/k ; argv[]=/bin/k $ARGS $EXTRA $UNSET --dir=${{DIR}}/k ; ignore_errors=no ; pid=0 }}\n\
             Environment=\"ARGS=--c=2 --d\" DIR=/old\n\
             EnvironmentFiles=/absent (ignore_errors=yes)\nEnvironmentFiles={} (ignore_errors=no)",
            file.path().display()
        ));
        assert_eq!(unit.command_line(), ["/bin/k", "--c=2", "--d", "--a=1", "--b=x y", "--dir=/var/k"]);
        assert_eq!(unit.environment_files, [("/absent".into(), true), (file.path().into(), false)]);
    }

    #[test]
    fn an_ending_is_a_code_a_signal_or_a_lack_of_memory() {
        for (text, ending) in [
            ("ExecMainCode=1\nExecMainStatus=203", Ending::Code(203)),
            ("ExecMainCode=2\nExecMainStatus=9", Ending::Signal(9)),
            ("ExecMainCode=2\nExecMainStatus=9\nResult=oom-kill", Ending::OutOfMemory),
        ] {
            let unit = Unit::parse(&format!("ExecMainExitTimestampMonotonic=2000000\n{text}"));
            assert_eq!(unit.ended, Some((Uptime(Duration::from_secs(2)), ending)));
        }
        assert_eq!(Unit::parse("ExecMainExitTimestampMonotonic=0").ended, None);
    }

    #[test]
    fn any_words_survive_quoting_and_any_text_is_read() {
        let mut random = fastrand::Rng::with_seed(25);
        let mut text = |length| {
            String::from_iter(
                (0..length).map(|_| random.choice("a é\"'\\${}=;".chars().collect::<Vec<_>>()).unwrap()),
            )
        };
        for length in (1..12).cycle().take(2000) {
            let words = [text(length), text(length)];
            let quoted = words
                .each_ref()
                .map(|word| format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"")));
            assert_eq!(split_words(&quoted.join(" ")), words);
            Unit::parse(&format!("ExecStart=argv[]={}\nEnvironment={}", text(length), text(length)))
                .command_line();
        }
    }
}
