//! `[token.NAME]`

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_inline_default::serde_inline_default;
use url::Url;

use crate::config::{
    Access, BadKey, Command, FileMode, FilePath, GroupId, Hook, HttpUrl, Period, SecretFile, Settings,
    UserId, bad_key, require,
};
use crate::duration::MINUTE;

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

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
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
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let name = if text.eq_ignore_ascii_case("json") { "token.json" } else { text };
        let format = Self::ALL.into_iter().find(|format| format.file_name().eq_ignore_ascii_case(name));
        format.with_context(|| format!("{text:?} is none of {}", Self::ALL.map(Self::file_name).join(", ")))
    }
}

impl TryFrom<String> for Format {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        text.parse()
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum IssuerName {
    Azure,
    Keystone,
}

/// Keeps a token fresh in `RUNTIME_DIR/tokens/NAME/`, as the files `token` and `token.json`.
#[serde_inline_default]
#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// `"azure"` or `"keystone"`.
    issuer: IssuerName,
    /// More files to publish: `"header"`, `"env"` and, for Keystone, `"clouds.yaml"`.
    #[serde(default)]
    formats: Vec<Format>,
    /// The owner of the files, by name or number. The default is the agent's user.
    owner: Option<UserId>,
    /// The group of the files, by name or number. The default is the agent's group.
    group: Option<GroupId>,
    /// The mode of the files.
    #[serde_inline_default(FileMode(0o640))]
    mode: FileMode,
    /// Runs after each new token.
    on_change: Option<Command>,
    /// Azure, required: the audience, such as `"https://storage.azure.com/"`.
    resource: Option<String>,
    /// Azure: chooses a user-assigned identity by its client id.
    client_id: Option<String>,
    /// Azure: chooses a user-assigned identity by its object id.
    object_id: Option<String>,
    /// Azure: chooses a user-assigned identity by its resource id.
    resource_id: Option<String>,
    /// Azure: the scheme, host and port of another metadata service.
    imds_url: Option<HttpUrl>,
    /// Keystone: a clouds.yaml, an openrc or .env file, a cloud.conf, or kops's INI file. The default is the
    /// `OS_*` variables of the environment.
    credentials: Option<SecretFile>,
    /// Keystone: the entry of a clouds.yaml that has several.
    cloud: Option<String>,
    /// Keystone: a file that holds the password.
    password_file: Option<SecretFile>,
    /// Keystone: the CA certificates to trust, in place of those that the credentials name.
    ca: Option<FilePath>,
    /// Keystone: the region, in place of the one that the credentials name.
    region: Option<String>,
    /// Keystone: `"public"`, `"internal"` or `"admin"`, in place of the one that the credentials name.
    interface: Option<String>,
    /// Keystone: how often to check that the token is not revoked. The default is `"5m"`.
    verify_every: Option<Period>,
}

impl Token {
    pub fn new(keys: Keys, settings: &Settings) -> Result<Self, BadKey> {
        let asked = [&keys.formats[..], &[Format::Token, Format::Json]].concat();
        Ok(Self {
            access: Access::new(keys.owner, keys.group, keys.mode),
            formats: Format::ALL.into_iter().filter(|format| asked.contains(format)).collect(),
            on_change: settings.hook(keys.on_change.clone()),
            issuer: match keys.issuer {
                IssuerName::Azure => Issuer::Azure(azure(keys)?),
                IssuerName::Keystone => Issuer::Keystone(keystone(keys)?),
            },
        })
    }
}

/// Refuses the first key that is set.
fn only_with(issuer: &str, keys: &[(&'static str, bool)]) -> Result<(), BadKey> {
    keys.iter().try_for_each(|&(key, is_set)| {
        require(!is_set, key, format_args!("applies only with issuer = \"{issuer}\""))
    })
}

fn azure(keys: Keys) -> Result<Azure, BadKey> {
    only_with(
        "keystone",
        &[
            ("ca", keys.ca.is_some()),
            ("cloud", keys.cloud.is_some()),
            ("credentials", keys.credentials.is_some()),
            ("interface", keys.interface.is_some()),
            ("password_file", keys.password_file.is_some()),
            ("region", keys.region.is_some()),
            ("verify_every", keys.verify_every.is_some()),
        ],
    )?;
    require(
        !keys.formats.contains(&Format::CloudsYaml),
        "formats",
        "only a Keystone token has a clouds.yaml",
    )?;
    let identity = match (keys.client_id, keys.object_id, keys.resource_id) {
        (None, None, None) => Identity::System,
        (Some(id), None, None) => Identity::ClientId(id),
        (None, Some(id), None) => Identity::ObjectId(id),
        (None, None, Some(id)) => Identity::ResourceId(id),
        _ => return Err(bad_key("client_id", "give only one of client_id, object_id and resource_id")),
    };
    let imds_url = keys.imds_url.map(|url| url.without_path("imds_url")).transpose()?;
    let resource = keys.resource.ok_or_else(|| bad_key("resource", "is missing"))?;
    // People paste the scope that an SDK takes, which IMDS does not know.
    let resource = resource.strip_suffix("/.default").unwrap_or(&resource).to_owned();
    Ok(Azure { resource, identity, imds_url })
}

fn keystone(keys: Keys) -> Result<Keystone, BadKey> {
    only_with(
        "azure",
        &[
            ("client_id", keys.client_id.is_some()),
            ("imds_url", keys.imds_url.is_some()),
            ("object_id", keys.object_id.is_some()),
            ("resource", keys.resource.is_some()),
            ("resource_id", keys.resource_id.is_some()),
        ],
    )?;
    let interface = keys.interface.map(|name| name.to_lowercase().trim_end_matches("url").to_owned());
    let is_known = interface.as_deref().is_none_or(|name| ["public", "internal", "admin"].contains(&name));
    require(is_known, "interface", "must be \"public\", \"internal\" or \"admin\"")?;
    Ok(Keystone {
        credentials: keys.credentials.map(|file| file.0),
        cloud: keys.cloud,
        verify_every: keys.verify_every.map_or(5 * MINUTE, |period| period.0),
        password_file: keys.password_file.map(|file| file.0),
        ca: keys.ca.map(|file| file.0),
        region: keys.region,
        interface,
    })
}
