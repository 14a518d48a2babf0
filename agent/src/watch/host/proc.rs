//! Reads the kernel's figures in /proc. It never reads a command line, since that may hold a secret.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::Context;

use crate::health::{Fault, Reason};
use crate::host::blocking::unblock_alone;
use crate::watch::CannotLook;

#[derive(Clone)]
pub struct Proc(PathBuf);

pub struct Process {
    pub pid: u32,
    /// The first 15 bytes of the name of the file that was run.
    pub name: String,
    pub threads: u64,
    pub cpu_ticks: u64,
}

/// Who has the most of something, and how much.
#[derive(Clone, Debug, PartialEq)]
pub struct LargestUser {
    pub name: String,
    pub amount: u64,
}

impl LargestUser {
    /// Adds up the amounts of each name, since a leak is often many small processes.
    pub fn among(amounts: impl IntoIterator<Item = (String, u64)>) -> Option<Self> {
        let mut sums = BTreeMap::<String, u64>::new();
        for (name, amount) in amounts {
            *sums.entry(name).or_default() += amount;
        }
        let (name, amount) = sums.into_iter().max_by_key(|(_, amount)| *amount)?;
        (amount > 0).then_some(Self { name, amount })
    }

    /// The end of a message. It is empty where the user is not known.
    pub fn clause(user: Option<&Self>, describe: impl Fn(u64) -> String) -> String {
        let clause =
            |user: &Self| format!("; the largest user is {}, with {}", user.name, describe(user.amount));
        user.map(clause).unwrap_or_default()
    }
}

impl Proc {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    /// Runs `read` on another thread: a process that waits for a hung disk can block the readers of its files.
    pub async fn look<T: Send + 'static>(
        &self,
        part: &str,
        read: impl FnOnce(&Self) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, CannotLook> {
        let proc = self.clone();
        unblock_alone(format!("host {part}"), move || read(&proc)).await.map_err(|error| {
            let hint = "Check the agent's limits, and that its unit does not hide /proc";
            Fault::new(Reason::CheckFailed, format!("{error:#}"), hint).into()
        })
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.join(file)
    }

    pub fn text(&self, file: &str) -> anyhow::Result<String> {
        let path = self.path(file);
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The numbers at the start of a file.
    pub fn numbers<const N: usize>(&self, file: &str) -> anyhow::Result<[u64; N]> {
        let text = self.text(file)?;
        let numbers = Vec::from_iter(text.split_whitespace().take(N).map_while(|word| word.parse().ok()));
        numbers.try_into().ok().with_context(|| format!("cannot parse {}", self.path(file).display()))
    }

    pub fn load(&self) -> anyhow::Result<Load> {
        let parse = |text: &str| {
            let mut words = text.split_whitespace();
            let last_minute = words.next()?.parse().ok()?;
            let (_, threads) = words.nth(2)?.split_once('/')?;
            Some(Load { last_minute, threads: threads.parse().ok()? })
        };
        parse(&self.text("loadavg")?).context("cannot parse /proc/loadavg")
    }

    pub fn processes(&self) -> impl Iterator<Item = Process> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| self.process(entry.file_name().to_str()?.parse().ok()?))
    }

    /// Gives nothing once the process has ended.
    pub fn process(&self, pid: u32) -> Option<Process> {
        let stat = self.text(&format!("{pid}/stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields = Vec::from_iter(rest.split_whitespace());
        // By its number in proc_pid_stat(5), where the name is the second.
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Process { pid, name: name.into(), threads: field(20)?, cpu_ticks: field(14)? + field(15)? })
    }
}

pub struct Load {
    pub last_minute: f64,
    /// Of the whole machine. Each has a process id.
    pub threads: u64,
}

/// The number that follows the word `key`.
pub fn number_after(text: &str, key: &str) -> Option<u64> {
    text.split_whitespace().skip_while(|word| *word != key).nth(1)?.parse().ok()
}

/// A made-up /proc.
#[cfg(test)]
pub struct Tree(tempfile::TempDir);

#[cfg(test)]
impl Tree {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(file, text)| tree.write(file, text));
        tree
    }

    pub fn write(&self, file: &str, text: &str) {
        let path = self.0.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn add_process(&self, pid: u32, name: &str, threads: u64, ticks: u64) {
        let stat = format!("{pid} ({name}) S 1 1 1 0 -1 0 0 0 0 0 {ticks} 0 0 0 20 0 {threads} 0 5 0 0");
        self.write(&format!("{pid}/stat"), &stat);
    }

    pub fn proc(&self) -> Proc {
        Proc::at(self.0.path())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_user_is_the_sum_of_the_processes_with_one_name_whatever_that_name_is() {
        let tree = Tree::new(&[("self/stat", ""), ("9/stat", "9 (cut")]);
        tree.add_process(1, "etcd", 30, 0);
        tree.add_process(2, "a) S (b", 20, 0);
        tree.add_process(3, "a) S (b", 20, 0);
        let largest = LargestUser::among(tree.proc().processes().map(|it| (it.name, it.threads)));
        assert_eq!(largest, Some(LargestUser { name: "a) S (b".into(), amount: 40 }));
    }

    #[test]
    fn this_kernels_own_files_are_understood() {
        let proc = Proc::at("/proc");
        assert!(proc.load().unwrap().threads >= proc.process(std::process::id()).unwrap().threads.min(2));
        assert!(number_after(&proc.text("meminfo").unwrap(), "MemTotal:").unwrap() > 0);
    }
}
