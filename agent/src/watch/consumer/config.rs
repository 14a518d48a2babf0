//! `[consumer.NAME]`

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use nix::sys::signal::Signal;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{BadKey, Command, CommandLine, Hook, Period, bad_key, require};
use crate::remote;
use crate::token::config::{Issuer, Keystone};
use crate::watch::backup::config::Backup;
use crate::watch::etcd::config::Etcd;
use crate::watch::reach::config::Reach;
use crate::watch::{Config, Context, Driver, Kind, Section};

#[derive(Clone, Debug, PartialEq)]
pub struct Consumer {
    /// The name of the agent's own token from the program's issuer.
    pub token: String,
    /// Changes when that token's earlier times no longer say anything about the program's.
    pub identity_key: String,
    /// What to assume until there is a token.
    pub login: Login,
    /// The program's name, then whole arguments.
    pub process: CommandLine,
    pub restart: Option<Restart>,
}

/// What a program gets when it logs in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Login {
    /// The token that IMDS is serving to the whole VM.
    Shared,
    /// A new token, from Keystone or Entra ID.
    Own,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Restart {
    pub method: Method,
    pub etcd_lock: Option<Etcd>,
    pub kops_backup: Option<Backup>,
    pub requires: Vec<(String, Reach)>,
    /// The agent's own login, to compare the program's with.
    pub keystone: Option<Keystone>,
    pub allow_downtime: bool,
    /// Where it is absent, it follows from the token's lifetime.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    Signal(Signal),
    Command(Hook),
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct SignalName(#[schemars(with = "String")] Signal);

impl TryFrom<String> for SignalName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        use Signal::*;
        let name = name.to_uppercase();
        let signal = format!("SIG{}", name.strip_prefix("SIG").unwrap_or(&name)).parse().ok();
        let allowed = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGKILL, SIGUSR1, SIGUSR2];
        signal
            .filter(|signal| allowed.contains(signal))
            .map(Self)
            .ok_or("must be TERM, INT, HUP, QUIT, KILL, USR1 or USR2")
    }
}

/// Watches a program that logs in once, and can restart it before its token ends.
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// The name of a token section that has the program's issuer.
    token: String,
    /// The program's name, then whole arguments. It must match one process. Only the first 256 KiB of a
    /// command line are read. A second match shows within 2 minutes, and always before a restart.
    process: Vec<String>,
    /// Restarts the program by this signal, such as `"TERM"`. With neither `signal` nor `restart`, the agent
    /// only warns.
    signal: Option<SignalName>,
    /// Restarts the program by this command, in place of `signal`.
    restart: Option<Command>,
    /// How long the new process may take to come up. The default is `"5m"`, or less with tokens that last
    /// under 5 minutes.
    restart_timeout: Option<Period>,
    /// The name of the etcd section of the member that the program runs. Through it, one host restarts at a time.
    /// The command line of the program or its child must show that member's port.
    etcd_lock: Option<String>,
    /// The name of the backup section of etcd-manager's `--backup-store`. No restart is made while its
    /// `control/` would make a new leader restore, change or wipe the cluster.
    kops_backup: Option<String>,
    /// The names of reach sections for the services that the program needs to start. Each is tried just
    /// before a restart, and must answer.
    #[serde(default)]
    requires: Vec<String>,
    /// Restarts an etcd member even with fewer than three voters, or with no `etcd_lock`. The API server is
    /// then down at each restart, and stays down if the program cannot start again. The agent cannot rule
    /// that out: the program may lack a cloud permission, its image, or a service that is not in `requires`.
    #[serde(default)]
    allow_downtime: bool,
}

impl Kind for Consumer {
    const NAME: &'static str = "consumer";
    type Keys = Keys;

    fn from_keys(keys: Keys, config: &Config) -> Result<Self, BadKey> {
        let Keys { token, process, allow_downtime, .. } = keys;
        let (identity_key, login, keystone) =
            match &config.token(&token).map_err(|why| bad_key("token", why))?.issuer {
                Issuer::Azure(azure) => (azure.identity_key(), Login::Shared, None),
                Issuer::Keystone(keystone) => (token.clone(), Login::Own, Some(keystone.clone())),
            };
        let form = r#"must list a program and arguments, as in ["etcd-manager", "--cluster-name=etcd"]"#;
        let process = CommandLine::new(process).filter(|line| !line.expose()[0].contains(" -"));
        let process = process.ok_or_else(|| bad_key("process", form))?;
        let (signal, command) = (keys.signal.map(|name| name.0), config.hook(keys.restart));
        require(signal.is_none() || command.is_none(), "restart", "give only one of signal and restart")?;
        // The guards are checked even with no restart, so that turning one on brings no surprise.
        let etcd_lock = named(config, "etcd_lock", keys.etcd_lock)?;
        let kops_backup = named(config, "kops_backup", keys.kops_backup)?;
        let reach = |name: String| config.get::<Reach>(&name).cloned().map(|reach| (name, reach));
        let requires = keys.requires.into_iter().map(reach).collect::<Result<_, _>>();
        let requires = requires.map_err(|why| bad_key("requires", why))?;
        let timeout = keys.restart_timeout.map(|timeout| timeout.0);
        let method = signal.map(Method::Signal).or(command.map(Method::Command));
        let restart = method.map(|method| Restart {
            method,
            etcd_lock,
            kops_backup,
            requires,
            keystone,
            allow_downtime,
            timeout,
        });
        Ok(Self { token, identity_key, login, process, restart })
    }
}

/// The section that `key` names.
fn named<K: Kind + Clone>(
    config: &Config,
    key: &'static str,
    name: Option<String>,
) -> Result<Option<K>, BadKey> {
    name.map(|name| config.get(&name).cloned()).transpose().map_err(|why| bad_key(key, why))
}

impl Section for Consumer {
    fn start(&self, context: Rc<Context>, mut driver: Driver) -> LocalBoxFuture<'static, ()> {
        let watcher = super::ConsumerWatcher::new(self.clone(), context, &mut driver);
        driver.drive(watcher)
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        Ok(Vec::new())
    }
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
        Ok(config.get::<Consumer>("c").unwrap().clone())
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
            ("process = 'p'\nrequires = ['e']", "no [reach.e]"),
        ] {
            let error = consumer(keys).unwrap_err();
            assert!(error.contains(cause), "{keys}: {error}");
        }
    }
}
