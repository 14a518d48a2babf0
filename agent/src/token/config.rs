//! `[token.NAME]`

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use url::Url;

use crate::config::table::{Origin, Table, Value};
use crate::config::value::{FromValue, HttpUrl};
use crate::config::{Access, Config, Error, Hook};
use crate::duration::MINUTE;

const COMMON: &[&str] = &["issuer", "owner", "group", "mode", "formats", "on_change"];
const AZURE: &[&str] = &["resource", "client_id", "object_id", "resource_id", "imds_url"];
const KEYSTONE: &[&str] =
    &["credentials", "cloud", "verify_every", "password_file", "ca", "region", "interface"];

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub issuer: Issuer,
    pub access: Access,
    /// Every file to publish, `token` and `token.json` included.
    pub formats: Vec<Format>,
    pub on_change: Option<Hook>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Issuer {
    Azure(Azure),
    Keystone(Keystone),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Azure {
    pub resource: String,
    pub identity: Identity,
    pub imds_url: Option<Url>,
}

impl Azure {
    /// Tells this section's tokens from those of any other identity or audience.
    pub fn whose(&self) -> String {
        let identity = match &self.identity {
            Identity::System => "",
            Identity::ClientId(id) | Identity::ObjectId(id) | Identity::ResourceId(id) => id,
        };
        format!("{} {identity} {}", self.resource, self.imds_url.as_ref().map_or("", Url::as_str))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    System,
    ClientId(String),
    ObjectId(String),
    ResourceId(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keystone {
    /// Where it is absent, the credentials are the `OS_*` variables of the environment.
    pub credentials: Option<PathBuf>,
    pub cloud: Option<String>,
    pub verify_every: Duration,
    pub password_file: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub region: Option<String>,
    pub interface: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Token,
    Json,
    Header,
    Env,
    CloudsYaml,
}

impl Format {
    pub const ALL: [Self; 5] = [Self::Token, Self::Json, Self::Header, Self::Env, Self::CloudsYaml];

    pub fn file_name(self) -> &'static str {
        match self {
            Self::Token => "token",
            Self::Json => "token.json",
            Self::Header => "header",
            Self::Env => "env",
            Self::CloudsYaml => "clouds.yaml",
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = if text.eq_ignore_ascii_case("json") { "token.json" } else { text };
        let format = Self::ALL.into_iter().find(|format| format.file_name().eq_ignore_ascii_case(name));
        format.ok_or_else(|| format!("{text:?} is none of {}", Self::ALL.map(Self::file_name).join(", ")))
    }
}

impl FromValue for Format {
    fn from_value(value: &Value, _: &Origin) -> Result<Self, String> {
        value.text()?.parse()
    }
}

pub fn parse(table: &Table, config: &Config) -> Result<Token, Error> {
    table.allow(&[COMMON, AZURE, KEYSTONE].concat())?;
    let issuer = match table.required::<String>("issuer")?.to_lowercase().as_str() {
        "azure" => Issuer::Azure(azure(table)?),
        "keystone" => Issuer::Keystone(keystone(table)?),
        _ => return Err(table.error("issuer", "must be \"azure\" or \"keystone\"")),
    };
    let mut asked: Vec<Format> = table.or("formats", Vec::new())?;
    if asked.contains(&Format::CloudsYaml) && matches!(issuer, Issuer::Azure(_)) {
        return Err(table.error("formats", "only a Keystone token has a clouds.yaml"));
    }
    asked.extend([Format::Token, Format::Json]);
    Ok(Token {
        issuer,
        access: Access::parse(table, 0o640)?,
        formats: Format::ALL.into_iter().filter(|format| asked.contains(format)).collect(),
        on_change: Hook::parse(table, "on_change", config.hook_timeout)?,
    })
}

fn refuse_keys_of(other: &str, keys: &[&str], table: &Table) -> Result<(), Error> {
    match table.keys().find(|key| keys.contains(key)) {
        Some(key) => Err(table.error(key, format_args!("applies only with issuer = \"{other}\""))),
        None => Ok(()),
    }
}

fn azure(table: &Table) -> Result<Azure, Error> {
    refuse_keys_of("keystone", KEYSTONE, table)?;
    let identity =
        match (table.optional("client_id")?, table.optional("object_id")?, table.optional("resource_id")?) {
            (None, None, None) => Identity::System,
            (Some(id), None, None) => Identity::ClientId(id),
            (None, Some(id), None) => Identity::ObjectId(id),
            (None, None, Some(id)) => Identity::ResourceId(id),
            _ => {
                return Err(table.error("client_id", "give only one of client_id, object_id and resource_id"));
            }
        };
    let imds_url = table.optional("imds_url")?.map(|HttpUrl(url)| url);
    if imds_url.as_ref().is_some_and(|url| url.path() != "/" || url.query().is_some()) {
        return Err(table.error("imds_url", "takes only a scheme, a host and a port"));
    }
    // People paste the scope that an SDK takes, which IMDS does not know.
    let resource: String = table.required("resource")?;
    let resource = resource.strip_suffix("/.default").unwrap_or(&resource).to_owned();
    Ok(Azure { resource, identity, imds_url })
}

fn keystone(table: &Table) -> Result<Keystone, Error> {
    refuse_keys_of("azure", AZURE, table)?;
    let interface = table
        .optional::<String>("interface")?
        .map(|name| name.to_lowercase().trim_end_matches("url").to_owned());
    if interface.as_deref().is_some_and(|name| !["public", "internal", "admin"].contains(&name)) {
        return Err(table.error("interface", "must be \"public\", \"internal\" or \"admin\""));
    }
    Ok(Keystone {
        credentials: table.optional("credentials")?,
        cloud: table.optional("cloud")?,
        verify_every: table.period("verify_every", 5 * MINUTE)?,
        password_file: table.optional("password_file")?,
        ca: table.optional("ca")?,
        region: table.optional("region")?,
        interface,
    })
}
