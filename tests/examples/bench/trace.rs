//! A launcher that notes which functions the daemon runs. It sets one breakpoint on each, which fires once.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use hostkeel_tests::process::{Background, shell};
use nix::sys::ptrace::{self, Event, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

const BREAKPOINT: u8 = 0xcc;

pub struct Function {
    pub address: u64,
    pub size: u64,
    pub symbol: String,
}

/// Those that are written in Rust.
pub fn functions(binary: &str) -> Vec<Function> {
    let number = |hex| u64::from_str_radix(hex, 16).unwrap();
    let listing = shell(&format!("nm --print-size --defined-only {binary:?}"));
    let parse = |line| match str::split(line, ' ').collect::<Vec<_>>()[..] {
        [address, size, "t" | "T", symbol] if symbol.starts_with("_R") => {
            Some(Function { address: number(address), size: number(size), symbol: symbol.into() })
        }
        _ => None,
    };
    listing.lines().filter_map(parse).collect()
}

/// Runs `command`, and adds each function's address to the file `log` as it first runs.
pub fn run(log: &str, command: &[String]) {
    if command.last().is_none_or(|word| word != "run") {
        panic!("{}", Command::new(&command[0]).args(&command[1..]).exec());
    }
    let child =
        Background::spawn(Command::new("sh").args(["-c", r#"kill -STOP $$; exec "$@""#, "sh"]).args(command));
    let daemon = Pid::from_raw(child.0.id().cast_signed());
    waitpid(daemon, Some(WaitPidFlag::WUNTRACED)).unwrap();
    let followed = Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK;
    ptrace::seize(daemon, followed | Options::PTRACE_O_EXITKILL).unwrap();
    child.signal(Signal::SIGCONT);

    let (mut log, mut code) = (File::options().create(true).append(true).open(log).unwrap(), None);
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::__WALL)) {
        let signal = match (status, &code) {
            (WaitStatus::PtraceEvent(_, _, event), None) if event == Event::PTRACE_EVENT_EXEC as i32 => {
                code = Some(Code::with_breakpoints(daemon, &command[0]));
                None
            }
            (WaitStatus::Stopped(thread, Signal::SIGTRAP), Some(code)) => {
                writeln!(log, "{}", code.remove_breakpoint(thread)).unwrap();
                None
            }
            (WaitStatus::Stopped(_, signal), _) => Some(signal),
            _ => None,
        };
        // It fails for a thread that has ended.
        let _ = ptrace::cont(status.pid().unwrap(), signal);
    }
}

struct Code {
    memory: File,
    base: u64,
    first_bytes: HashMap<u64, u8>,
}

impl Code {
    fn with_breakpoints(daemon: Pid, binary: &str) -> Self {
        let maps = fs::read_to_string(format!("/proc/{daemon}/maps")).unwrap();
        let base = u64::from_str_radix(maps.split('-').next().unwrap(), 16).unwrap();
        let memory = File::options().read(true).write(true).open(format!("/proc/{daemon}/mem")).unwrap();
        let mut first_bytes = HashMap::new();
        for Function { address, .. } in functions(binary) {
            first_bytes.entry(address).or_insert_with(|| {
                let mut byte = [0];
                memory.read_at(&mut byte, base + address).unwrap();
                memory.write_at(&[BREAKPOINT], base + address).unwrap();
                byte[0]
            });
        }
        Self { memory, base, first_bytes }
    }

    fn remove_breakpoint(&self, thread: Pid) -> u64 {
        let mut registers = ptrace::getregs(thread).unwrap();
        registers.rip -= 1;
        let address = registers.rip - self.base;
        self.memory.write_at(&[self.first_bytes[&address]], registers.rip).unwrap();
        ptrace::setregs(thread, registers).unwrap();
        address
    }
}
