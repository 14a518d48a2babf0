//! `[token.NAME]`

mod login;

use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_inline_default::serde_inline_default;

use crate::config::{
    Access, BadKey, Command, FileMode, FilePath, GroupId, Hook, HttpUrl, Period, SecretFile, Settings, UserId,
};
use crate::duration::{DAY, MINUTE};
pub use crate::remote::azure::credentials::Config as Azure;
pub use crate::remote::openstack::credentials::Config as Keystone;

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub issuer: Issuer,
    pub access: Access,
    /// Every file to publish, `token` and `token.json` included.
    pub formats: Vec<Format>,
    pub on_change: Option<Hook>,
    pub warn_before: Duration,
    /// Absent where the issuer cannot be asked about a token.
    pub verify_every: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Issuer {
    Azure(Box<Azure>),
    Keystone(Keystone),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub enum Format {
    Token,
    Json,
    Header,
    Env,
    CloudsYaml,
    ExecCredential,
}

impl Format {
    pub const ALL: [Self; 6] =
        [Self::Token, Self::Json, Self::Header, Self::Env, Self::CloudsYaml, Self::ExecCredential];

    pub fn file_name(self) -> &'static str {
        match self {
            Self::Token => "token",
            Self::Json => "token.json",
            Self::Header => "header",
            Self::Env => "env",
            Self::CloudsYaml => "clouds.yaml",
            Self::ExecCredential => "exec-credential",
        }
    }
}

impl FromStr for Format {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let name = match &*text.to_lowercase() {
            "json" => "token.json",
            "execcredential" | "exec_credential" => "exec-credential",
            _ => text,
        };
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
    /// More files to publish: `"header"`, `"env"`, `"exec-credential"` and, for Keystone, `"clouds.yaml"`.
    #[serde(default)]
    formats: Vec<Format>,
    /// The owner of the files, by name or number. The default is the agent's user.
    owner: Option<UserId>,
    /// The group of the files, by name or number. The default is the agent's group.
    group: Option<GroupId>,
    /// The mode of the files.
    #[serde_inline_default(FileMode(0o640))]
    mode: FileMode,
    /// Runs after each new token, and again until it succeeds. It gets `HOSTKEEL_SUBJECT` and
    /// `HOSTKEEL_TOKEN_FILE`. It does not run when a restart adopts a token, or when a file is repaired.
    on_change: Option<Command>,
    /// For Azure, the cloud controller's azure.json. For Keystone, a clouds.yaml, an openrc or .env file, a
    /// cloud.conf, or kops's INI file. The default is the VM's managed identity for Azure, and the `OS_*`
    /// variables of the environment for Keystone.
    credentials: Option<SecretFile>,
    /// A file that holds the password: for Azure that of a PKCS#12 `certificate`, and for Keystone the
    /// user's. It replaces the secret in `credentials`, or the prompt in Horizon's openrc. With
    /// `LoadCredentialEncrypted=NAME` in the unit, use `/run/credentials/hostkeel.service/NAME`.
    password_file: Option<SecretFile>,
    /// The CA certificates of `authority` or of Keystone, in place of the system's or those that the
    /// credentials name. For Keystone, they also hold for Swift and Neutron.
    ca: Option<FilePath>,
    /// How long before the secret, certificate or password ends to warn.
    #[serde_inline_default(7 * DAY)]
    warn_before: Duration,
    /// Azure, required: the audience, such as `"https://storage.azure.com/"`.
    resource: Option<String>,
    /// Azure: the client id of a user-assigned identity or, with `tenant_id`, of a service principal.
    client_id: Option<String>,
    /// Azure: chooses a user-assigned identity by its object id.
    object_id: Option<String>,
    /// Azure: chooses a user-assigned identity by its resource id.
    resource_id: Option<String>,
    /// Azure: the scheme, host and port of another metadata service.
    imds_url: Option<HttpUrl>,
    /// Azure: the tenant of a service principal. It needs `client_id`, and one of the next three keys.
    tenant_id: Option<String>,
    /// Azure: a file that holds the service principal's client secret.
    secret_file: Option<SecretFile>,
    /// Azure: a PEM or PKCS#12 file that holds the service principal's certificate and its RSA key. The key
    /// has 2048, 3072 or 4096 bits, and in PEM must not be encrypted.
    certificate: Option<SecretFile>,
    /// Azure: a file in which another program keeps a token that the service principal trusts.
    federated_token_file: Option<SecretFile>,
    /// Azure: the login service. The default follows the `cloud` in azure.json. Without that file, it is the
    /// public cloud's, unless `resource` is another cloud's Resource Manager.
    authority: Option<HttpUrl>,
    /// Azure: asks Microsoft Graph, once a day, when the client secret ends. It looks at the application and
    /// its service principal, which needs `Application.Read.All`.
    #[serde(default)]
    ask_graph: bool,
    /// Azure: the address of Microsoft Graph, where it does not follow from the authority. It implies `ask_graph`.
    graph_url: Option<HttpUrl>,
    /// Keystone: the entry of a clouds.yaml that has several.
    cloud: Option<String>,
    /// Keystone: the region, in place of the one that the credentials name. An endpoint with the region `*`
    /// serves all. If no endpoint fits, the token is still published.
    region: Option<String>,
    /// Keystone: `"public"`, `"internal"` or `"admin"`, in place of the one that the credentials name.
    interface: Option<String>,
    /// Keystone: how often to check that the token is not revoked. The default is `"5m"`.
    verify_every: Option<Period>,
}

impl Token {
    pub fn new(keys: Keys, settings: &Settings) -> Result<Self, BadKey> {
        let asked = [&keys.formats[..], &[Format::Token, Format::Json]].concat();
        let (issuer, verify_every) = match keys.issuer {
            IssuerName::Azure => (Issuer::Azure(login::azure(&keys)?.into()), None),
            IssuerName::Keystone => (
                Issuer::Keystone(login::keystone(&keys)?),
                Some(keys.verify_every.map_or(5 * MINUTE, |period| period.0)),
            ),
        };
        Ok(Self {
            issuer,
            access: Access::new(keys.owner, keys.group, keys.mode),
            formats: Format::ALL.into_iter().filter(|format| asked.contains(format)).collect(),
            on_change: settings.hook(keys.on_change),
            warn_before: keys.warn_before,
            verify_every,
        })
    }
}
