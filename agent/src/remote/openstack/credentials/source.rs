//! Finds the files that make up the credentials, and tells their formats.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::clouds::Documents;
use super::yaml::{self, Node};
use super::{Credentials, Settings, resolve};
use crate::remote::{Error, tls};
use crate::{config, input};

pub struct Source<'a> {
    pub config: &'a config::token::Keystone,
    pub environment: &'a BTreeMap<String, String>,
    /// Each path that was looked at.
    pub files: &'a mut Vec<PathBuf>,
}

impl Source<'_> {
    pub fn load(&mut self) -> Result<Credentials, Error> {
        let config = self.config;
        let path = config.credentials.as_deref().ok_or_else(|| Error::Failed("no credentials".into()))?;
        let text = self.read(path)?;
        let mut settings = self.clouds(path, &text, config.cloud.as_deref(), config.region.as_deref())?;
        let ca = config.ca.as_ref().map(|path| path.display().to_string());
        for (name, value) in
            [("cacert", &ca), ("region_name", &config.region), ("interface", &config.interface)]
        {
            if let Some(value) = value {
                settings.set(name, value);
            }
        }
        let secret = config.password_file.as_deref().map(|path| self.read(path)).transpose()?;
        let secret = secret.as_deref().map(|text| text.trim_end_matches('\n'));
        let credentials = resolve::credentials(&settings, secret).map_err(within(path))?;
        self.files.extend(credentials.tls.files());
        tls::load(&credentials.tls)?;
        Ok(credentials)
    }

    fn clouds(
        &mut self,
        path: &Path,
        text: &str,
        name: Option<&str>,
        region: Option<&str>,
    ) -> Result<Settings, Error> {
        let documents = Documents {
            clouds: yaml::parse(text).map_err(within(path))?,
            secure: self.beside(path, "secure")?,
            public: self.beside(path, "clouds-public")?,
        };
        let name = name.or(self.environment.get("OS_CLOUD").map(String::as_str));
        let name = name.map_or_else(|| documents.only_cloud(), Ok).map_err(within(path))?;
        documents.settings(name, region, path.parent().unwrap_or(path)).map_err(within(path))
    }

    fn beside(&mut self, path: &Path, stem: &str) -> Result<Node, Error> {
        for extension in ["yaml", "yml", "json"] {
            let path = path.with_file_name(format!("{stem}.{extension}"));
            match self.read(&path) {
                Err(Error::Absent(_)) => {}
                text => return yaml::parse(&text?).map_err(within(&path)),
            }
        }
        Ok(Node::Null)
    }

    fn read(&mut self, path: &Path) -> Result<String, Error> {
        self.files.push(path.into());
        Ok(input::read_text(path)?)
    }
}

fn within(path: &Path) -> impl Fn(String) -> Error {
    move |cause| Error::Failed(format!("{}: {cause}", path.display()))
}
