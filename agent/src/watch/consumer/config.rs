//! `[consumer.NAME]`

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::config::table::{Origin, Table, Value};
use crate::config::value::{FromValue, Period};
use crate::config::{Config, Error, Hook, Section};
use crate::token::config::Issuer;
use crate::watch::backup::config::Backup;
use crate::watch::etcd::config::Etcd;

#[derive(Clone, Debug, PartialEq)]
pub struct Consumer {
    /// The name of the agent's own token from the program's issuer.
    pub token: String,
    /// Changes when that token's earlier times no longer say anything about the program's.
    pub whose: String,
    pub login: Login,
    /// The program's name, then whole arguments. Never empty.
    pub process: Vec<String>,
    pub restart: Option<Restart>,
}

/// What a program gets when it logs in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Login {
    /// The token that IMDS is serving to the whole VM.
    Shared,
    /// A new token from Keystone.
    Own,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Restart {
    pub method: Method,
    pub etcd_lock: Option<Etcd>,
    pub kops_backup: Option<Backup>,
    pub allow_downtime: bool,
    /// Where it is absent, it follows from the token's lifetime.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    Signal(Signal),
    Command(Hook),
}

impl FromValue for Signal {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        use Signal::*;
        let name = value.text()?.to_uppercase();
        let signal = format!("SIG{}", name.strip_prefix("SIG").unwrap_or(&name)).parse().ok();
        signal
            .filter(|signal| [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGKILL, SIGUSR1, SIGUSR2].contains(signal))
            .ok_or_else(|| "must be TERM, INT, HUP, QUIT, KILL, USR1 or USR2".into())
    }
}

pub fn parse(table: &Table, config: &Config) -> Result<Consumer, Error> {
    table.allow(&[
        "token",
        "process",
        "signal",
        "restart",
        "restart_timeout",
        "etcd_lock",
        "kops_backup",
        "allow_downtime",
    ])?;
    let token: String = table.required("token")?;
    let (whose, login) = match &config.token(&token).map_err(|why| table.error("token", why))?.issuer {
        Issuer::Azure(azure) => (azure.whose(), Login::Shared),
        Issuer::Keystone(_) => (token.clone(), Login::Own),
    };
    let process: Vec<String> = table.required("process")?;
    if process.first().is_none_or(|program| program.contains(" -")) {
        let example = r#"["etcd-manager", "--cluster-name=etcd"]"#;
        return Err(
            table.error("process", format_args!("must list a program and arguments, as in {example}"))
        );
    }
    Ok(Consumer { token, whose, login, process, restart: restart(table, config)? })
}

/// The guards are checked even with no restart, so that turning one on brings no surprise.
fn restart(table: &Table, config: &Config) -> Result<Option<Restart>, Error> {
    let method = match (table.optional("signal")?, Hook::parse(table, "restart", config.hook_timeout)?) {
        (Some(_), Some(_)) => return Err(table.error("restart", "give only one of signal and restart")),
        (signal, command) => signal.map(Method::Signal).or(command.map(Method::Command)),
    };
    let etcd_lock = match named(table, "etcd_lock", "etcd", config)? {
        Some(Section::Etcd(etcd)) => Some(etcd.clone()),
        _ => None,
    };
    let kops_backup = match named(table, "kops_backup", "backup", config)? {
        Some(Section::Backup(backup)) => Some(backup.clone()),
        _ => None,
    };
    let allow_downtime = table.or("allow_downtime", false)?;
    let timeout = table.optional("restart_timeout")?.map(|Period(timeout)| timeout);
    Ok(method.map(|method| Restart { method, etcd_lock, kops_backup, allow_downtime, timeout }))
}

/// The section of `kind` that `key` names.
fn named<'a>(table: &Table, key: &str, kind: &str, config: &'a Config) -> Result<Option<&'a Section>, Error> {
    let find = |name: String| {
        let missing = || table.error(key, format_args!("the config has no [{kind}.{name}]"));
        config.section(kind, &name).ok_or_else(missing)
    };
    table.optional(key)?.map(find).transpose()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn consumer(keys: &str) -> Result<Consumer, String> {
        let text = format!(
            "[token.t]\nissuer = 'azure'\nresource = 'r'\n\
             [etcd.e]\nurl = 'http://127.0.0.1:1'\npeers = ['::1', '127.0.0.2:4001']\n\
             [consumer.c]\ntoken = 't'\n{keys}"
        );
        let config = Config::parse(Path::new("/c.toml"), &text).map_err(|error| error.to_string())?;
        let Some(Section::Consumer(consumer)) = config.section("consumer", "c") else { panic!() };
        Ok(*consumer.clone())
    }

    #[test]
    fn a_restart_carries_the_sections_that_guard_it() {
        assert_eq!(consumer("process = 'p'\netcd_lock = 'e'").unwrap().restart, None);
        let restart =
            consumer("process = 'p'\netcd_lock = 'e'\nsignal = 'sigterm'").unwrap().restart.unwrap();
        assert_eq!(restart.method, Method::Signal(Signal::SIGTERM));
        let ports: Vec<_> = restart.etcd_lock.unwrap().peers.iter().map(|peer| peer.port).collect();
        assert_eq!(ports, [None, Some(4001)]);
    }

    #[test]
    fn a_bad_section_is_refused_with_the_cause() {
        for (keys, cause) in [
            ("process = []", "must list a program"),
            ("process = 'p --flag'", "must list a program"),
            ("process = 'p'\nsignal = 'STOP'", "must be TERM"),
            ("process = 'p'\nsignal = 'TERM'\nrestart = ['x']", "only one of"),
            ("process = 'p'\netcd_lock = 'other'", "no [etcd.other]"),
            ("process = 'p'\nkops_backup = 'e'", "no [backup.e]"),
        ] {
            let error = consumer(keys).unwrap_err();
            assert!(error.contains(cause), "{keys}: {error}");
        }
    }
}
