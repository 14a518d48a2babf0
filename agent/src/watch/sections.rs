//! The whole config: the settings, and the sections of every kind.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Context, Driver, KINDS, mount, route};
use crate::config::{self, BadKey, Error, Fragments, MAX_SECTIONS, Reader, Settings, Subject, Table};
use crate::remote;
use crate::remote::webhook::Webhook;
use crate::token::config::Token;

/// All that one task needs to know. A reload starts the task again only if this has changed.
pub trait Section: Debug + SameAs + Send + Sync {
    /// Makes the task, usually with [`Driver::drive`].
    fn start(&self, context: Rc<Context>, driver: Driver) -> LocalBoxFuture<'static, ()>;

    /// For `hostkeel validate`: reads the files that the section names, and gives warnings.
    fn validate(&self) -> Result<Vec<String>, remote::Error>;
}

/// A section that operators write, as `[KIND.NAME]`.
pub trait Kind: Section + Sized {
    const NAME: &'static str;

    /// The keys as they are written. The reference is generated from this struct and its doc comments.
    type Keys: DeserializeOwned + JsonSchema;

    /// Checks the keys against each other. `config` has the sections of the kinds that are listed earlier.
    fn from_keys(keys: Self::Keys, config: &Config) -> Result<Self, BadKey>;
}

/// `PartialEq` for a `dyn Section`.
pub trait SameAs: Any {
    fn same_as(&self, other: &dyn Any) -> bool;
}

impl<T: Any + PartialEq> SameAs for T {
    fn same_as(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl PartialEq for dyn Section {
    fn eq(&self, other: &Self) -> bool {
        self.same_as(other)
    }
}

impl dyn Section {
    pub fn downcast<T: Section>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

type ReadSection = fn(&Reader, &Table, &Config) -> Result<Arc<dyn Section>, Error>;

/// One line of [`KINDS`].
pub struct KindEntry {
    pub name: &'static str,
    read: ReadSection,
    #[cfg(feature = "reference")]
    pub schema: fn() -> schemars::Schema,
}

pub const fn kind<K: Kind>() -> KindEntry {
    KindEntry {
        name: K::NAME,
        read: |reader, table, config| {
            let section = K::from_keys(reader.read(table, &["enabled", "max_state"])?, config);
            Ok(Arc::new(section.map_err(|BadKey { key, why }| table.error(key, why))?))
        },
        #[cfg(feature = "reference")]
        schema: || schemars::schema_for!(K::Keys),
    }
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MaxState {
    Warn,
    Fail,
}

#[derive(Debug, thiserror::Error)]
#[error("the config has no [{0}.{name}]", name = .1.escape_debug())]
pub struct NoSection(&'static str, String);

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub settings: Settings,
    pub sections: BTreeMap<Subject, Arc<dyn Section>>,
    /// The sections with `max_state = "warn"`.
    pub warn_only: BTreeSet<Subject>,
    /// See [`Fragments::broken_link`].
    pub broken_link: Option<PathBuf>,
}

/// What [`Config::merge`] gives.
pub struct Merged {
    pub config: Config,
    /// The found sections that are not valid, or do not go with the written keys.
    pub unused: BTreeSet<Subject>,
    /// Why written sections are left out.
    pub skipped: Vec<Error>,
}

/// The tables that have no name, and can be turned off as a section can.
const UNNAMED_TABLES: [&str; 4] = ["heartbeat", "identity_endpoint", "kubernetes", "metrics"];

impl Deref for Config {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.settings
    }
}

impl Config {
    /// Reads `path`, which need not exist, and the drop-ins beside it.
    #[cfg(test)]
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::read(Fragments::load(path)?)
    }

    /// Reads `text` as if it were the only file, at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self, Error> {
        Self::read(Fragments::of_text(path, text)?)
    }

    /// For a config that does not load: only the directories where the running agent is found.
    pub fn salvage(path: &Path) -> Result<Self, Error> {
        let mut config = Self::parse(path, "")?;
        let Settings { runtime_dir, state_dir, .. } = &mut config.settings;
        for (key, dir) in [("runtime_dir", runtime_dir), ("state_dir", state_dir)] {
            *dir = config::salvage(path, key).unwrap_or(dir.clone());
        }
        Ok(config)
    }

    fn read(written: Fragments) -> Result<Self, Error> {
        let nothing = Fragments::of_text(Path::new("/"), "")?.merged;
        let Merged { config, skipped, .. } = Self::merge(&written, &nothing)?;
        skipped.into_iter().next().map_or(Ok(config), Err)
    }

    /// Reads `written` over `found`, key by key. Where the two together are not valid, `written` counts alone.
    pub fn merge(written: &Fragments, found: &Table) -> Result<Merged, Error> {
        let mut both = found.clone();
        both.merge(written.merged.clone());
        let reader = Reader::default();
        let mut skipped = Vec::new();
        let settings = read_settings(both.clone(), &reader).or_else(|error| {
            read_settings(written.merged.clone(), &reader).or_else(|_| {
                // The node gives the key that `[kubernetes]` requires, so that table may have to wait.
                let mut rest = both.clone();
                rest.remove(&["kubernetes"]);
                skipped.push(error);
                read_settings(rest, &reader)
            })
        })?;
        let broken_link = written.broken_link.clone();
        let mut config =
            Self { settings, sections: BTreeMap::new(), warn_only: BTreeSet::new(), broken_link };
        let mut unused = BTreeSet::new();
        let mut count = 0;
        for kind in KINDS {
            let Some(tables) = both.table(kind.name)? else { continue };
            for name in tables.keys().filter(|name| !tables.at(&[name]).is_some_and(Table::is_disabled)) {
                let own = written.merged.at(&[kind.name]).filter(|own| own.value(name).is_some());
                count += usize::from(own.is_some());
                if count > MAX_SECTIONS {
                    let why = format_args!("the config is over the limit of {MAX_SECTIONS} sections");
                    return Err(tables.error(name, why));
                }
                let Err(error) = config.add(kind, tables, name, &reader) else { continue };
                unused.insert(Subject::new(kind.name, name));
                if own.is_some_and(|own| config.add(kind, own, name, &reader).is_err()) {
                    skipped.push(error);
                }
            }
        }
        if config.watch_host {
            let mounts: Arc<dyn Section> = Arc::new(mount::config::HostMounts::of(&config));
            let routes: Arc<dyn Section> = Arc::new(route::config::KernelRoutes::of(&config));
            for (subject, section) in [(Subject::host_mounts(), mounts), (Subject::kernel_routes(), routes)] {
                if !both.at(&[subject.kind(), subject.name()]).is_some_and(Table::is_disabled) {
                    config.sections.insert(subject, section);
                }
            }
        }
        config.settings.config_files = written.files.clone();
        config.settings.secret_files = reader.secret_files.take();
        Ok(Merged { config, unused, skipped })
    }

    fn add(&mut self, kind: &KindEntry, tables: &Table, name: &str, reader: &Reader) -> Result<(), Error> {
        let subject = Subject::of_section(kind.name, name).map_err(|why| tables.error(name, why))?;
        let Ok(Some(table)) = tables.table(name) else {
            return Err(
                tables.error(name, format_args!("belongs in a named section, as in [{}.NAME]", kind.name))
            );
        };
        let section = (kind.read)(reader, table, self)?;
        reader.read_key::<bool>(table, "enabled")?;
        if reader.read_key(table, "max_state")? == Some(MaxState::Warn) {
            self.warn_only.insert(subject.clone());
        }
        self.sections.insert(subject, section);
        Ok(())
    }

    pub fn get<K: Kind>(&self, name: &str) -> Result<&K, NoSection> {
        let section = self.sections.get(&Subject::new(K::NAME, name));
        section.and_then(|section| section.downcast()).ok_or_else(|| NoSection(K::NAME, name.into()))
    }

    /// The sections of one kind, with their names.
    pub fn all<K: Kind>(&self) -> impl Iterator<Item = (&str, &K)> {
        self.sections.iter().filter_map(|(subject, section)| Some((subject.name(), section.downcast()?)))
    }

    pub fn token(&self, name: &str) -> Result<&Token, NoSection> {
        self.get(name)
    }
}

fn read_settings(mut table: Table, reader: &Reader) -> Result<Settings, Error> {
    for name in UNNAMED_TABLES {
        match table.table(name)?.map(|own| reader.read_key(own, "enabled")).transpose()?.flatten() {
            Some(false) => table.remove(&[name]),
            Some(true) | None => table.remove(&[name, "enabled"]),
        }
    }
    let settings: Settings = reader.read(&table, &Vec::from_iter(KINDS.iter().map(|kind| kind.name)))?;
    if let Some((heartbeat, own)) = settings.heartbeat.as_ref().zip(table.table("heartbeat")?) {
        Webhook::of_heartbeat(heartbeat).map_err(|BadKey { key, why }| own.error(key, why))?;
    }
    Ok(settings)
}
