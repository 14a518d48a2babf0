//! Finds the files that make up the credentials, and tells their formats.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};

use super::clouds::Documents;
use super::settings::{Settings, normal_name};
use super::{Config, Credentials, ini, openrc, resolve};
use crate::input;
use crate::remote::{Error, tls};
use crate::text::LOOKALIKES;
use crate::yaml::{self, Node};

/// Where openstacksdk and gophercloud look last, and the one place that suits a daemon.
const SYSTEM_CLOUDS: &str = "/etc/openstack/clouds.yaml";

struct Source<'a> {
    config: &'a Config,
    environment: &'a BTreeMap<String, String>,
    /// Each path that was looked at.
    files: &'a mut Vec<PathBuf>,
    /// Where a file holds one of [`LOOKALIKES`].
    lookalike: Option<String>,
}

enum Format {
    CloudsYaml,
    Ini,
    Openrc,
}

pub fn load(
    config: &Config,
    environment: &BTreeMap<String, String>,
    files: &mut Vec<PathBuf>,
) -> Result<Credentials, Error> {
    let mut source = Source { config, environment, files, lookalike: None };
    match (source.credentials(), source.lookalike) {
        (Err(Error::Failed(cause)), Some(lookalike)) => Err(Error::Failed(format!("{cause}; {lookalike}"))),
        (read, lookalike) => read.map(|mut credentials| {
            credentials.warnings.extend(lookalike);
            credentials
        }),
    }
}

impl Source<'_> {
    fn credentials(&mut self) -> Result<Credentials, Error> {
        let config = self.config;
        let (mut settings, origin) = match &config.credentials {
            Some(path) => (self.file(path)?, path.display().to_string()),
            None => (self.variables()?, "the environment (there is no `credentials` key)".into()),
        };
        let ca = config.ca.as_ref().map(|path| path.display().to_string());
        for (name, value) in
            [("cacert", &ca), ("region_name", &config.region), ("interface", &config.interface)]
        {
            if let Some(value) = value {
                settings.set(name, value);
            }
        }
        if ca.is_some() {
            settings.set("verify", "true");
            settings.set("insecure", "false");
        }
        let secret = config.password_file.as_deref().map(|path| self.secret(path)).transpose()?;
        let mut credentials = resolve::credentials(&settings, secret.as_deref()).map_err(within(&origin))?;
        for warning in &mut credentials.warnings {
            *warning = format!("{origin}: {warning}");
        }
        self.files.extend(credentials.tls.files());
        tls::load(&credentials.tls)?;
        Ok(credentials)
    }

    fn variables(&mut self) -> Result<Settings, Error> {
        let variables = self.environment.iter().map(|(name, value)| (name.as_str(), value.as_str().into()));
        let settings = Settings::from_variables(variables, &std::env::current_dir().unwrap_or_default());
        let names_cloud = self.config.cloud.is_some() || settings.get("cloud").is_some();
        // The unit may have variables that the shell which runs `validate` lacks.
        if !names_cloud && settings.values().next().is_none() {
            return Err(Error::Absent("there is no `credentials` key, and no OS_* variable is set".into()));
        }
        self.with_clouds(names_cloud && settings.get("auth_url").is_none(), settings)
    }

    fn file(&mut self, path: &Path) -> Result<Settings, Error> {
        let file = self.read(path)?;
        let (text, dir, failed) = (file.expose(), path.parent().unwrap_or(path), within(path.display()));
        match format(text).map_err(&failed)? {
            Format::CloudsYaml => self.clouds(path, text, &Settings::default()),
            Format::Ini => {
                let settings = ini::read(text, dir).map_err(&failed)?;
                self.with_clouds(settings.flag("use_clouds").map_err(&failed)? == Some(true), settings)
            }
            Format::Openrc => {
                let settings = openrc::read(text, self.environment, dir).map_err(&failed)?;
                self.with_clouds(
                    settings.get("cloud").is_some() && settings.get("auth_url").is_none(),
                    settings,
                )
            }
        }
    }

    /// Fills in `settings` from the clouds.yaml that they point to.
    fn with_clouds(&mut self, is_wanted: bool, settings: Settings) -> Result<Settings, Error> {
        if !is_wanted {
            return Ok(settings);
        }
        let path = settings.get("clouds_file").or(self.variable("OS_CLIENT_CONFIG_FILE"));
        let path = PathBuf::from(path.unwrap_or(SYSTEM_CLOUDS));
        let text = self.read(&path)?;
        let base = self.clouds(&path, text.expose(), &settings)?;
        Ok(settings.over(base))
    }

    /// `referrer` is what led to this file, and may choose its cloud and region.
    fn clouds(&mut self, path: &Path, text: &str, referrer: &Settings) -> Result<Settings, Error> {
        let failed = within(path.display());
        let documents = Documents {
            clouds: yaml::parse(text).map_err(&failed)?,
            secure: self.beside(path, "secure")?,
            public: self.beside(path, "clouds-public")?,
        };
        let name = match self.config.cloud.as_deref().or(referrer.get("cloud")) {
            Some(name) => name,
            None => {
                documents.only_cloud().or_else(|why| self.variable("OS_CLOUD").ok_or(why)).map_err(&failed)?
            }
        };
        let region = self.config.region.as_deref().or(referrer.get("region_name"));
        documents.settings(name, region, path.parent().unwrap_or(path)).map_err(&failed)
    }

    fn beside(&mut self, path: &Path, stem: &str) -> Result<Node, Error> {
        for extension in ["yaml", "yml", "json"] {
            let path = path.with_file_name(format!("{stem}.{extension}"));
            match self.read(&path) {
                Err(Error::Absent(_)) => {}
                text => return yaml::parse(text?.expose()).map_err(within(path.display())),
            }
        }
        Ok(Node::Null)
    }

    fn secret(&mut self, path: &Path) -> Result<String, Error> {
        match self.read(path)?.expose().trim_end_matches('\n') {
            "" => Err(within(path.display())(anyhow!("it is empty"))),
            text if text.contains('\n') => {
                Err(within(path.display())(anyhow!("it must hold one line, the secret")))
            }
            secret => Ok(secret.into()),
        }
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn read(&mut self, path: &Path) -> Result<input::SecretText, Error> {
        self.files.push(path.into());
        let text = input::read_secret(path)?;
        let is_odd = |line: &str| line.split('#').next().is_some_and(|code| code.contains(LOOKALIKES));
        if let Some(at) = text.expose().lines().position(is_odd) {
            let what = "holds a non-breaking or zero-width space, or a curly quote";
            self.lookalike.get_or_insert(format!("{}: line {} {what}", path.display(), at + 1));
        }
        Ok(text)
    }
}

fn format(text: &str) -> anyhow::Result<Format> {
    let lines =
        || text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let opens_clouds = |line: &str| {
        line.split_once(':')
            .is_some_and(|(key, _)| normal_name(&key.replace(['"', '\'', '{'], "")) == "clouds")
    };
    if lines().next().is_none() {
        bail!("it is empty")
    } else if lines().any(opens_clouds) {
        Ok(Format::CloudsYaml)
    } else if lines().filter_map(ini::section).any(|name| name == "global" || name == "default") {
        Ok(Format::Ini)
    } else if lines().any(|line| line.contains('=') && line.to_ascii_uppercase().contains("OS_")) {
        Ok(Format::Openrc)
    } else {
        bail!(
            "it holds no OpenStack credentials: no `clouds:`, no [Global] or [Default] section, no OS_* variable"
        )
    }
}

fn within(origin: impl Display) -> impl Fn(anyhow::Error) -> Error {
    move |cause| Error::Failed(format!("{origin}: {cause}"))
}
