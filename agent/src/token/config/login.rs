//! Turns a section's keys into its issuer's login, and refuses those that do not fit together.

use std::path::PathBuf;

use url::Url;

use super::{Azure, Format, Keys, Keystone};
use crate::config::{BadKey, HttpUrl, SecretFile, Tls, bad_key, require};
use crate::remote::azure::credentials::{ProofFile, Source, is_id};
use crate::remote::azure::imds::Identity;
use crate::remote::tls::is_private;

impl Keys {
    /// Each key that only some logins take, and whether it is set.
    fn login_keys(&self) -> [(&'static str, bool); 19] {
        [
            ("ask_graph", self.ask_graph),
            ("authority", self.authority.is_some()),
            ("ca", self.ca.is_some()),
            ("certificate", self.certificate.is_some()),
            ("client_id", self.client_id.is_some()),
            ("cloud", self.cloud.is_some()),
            ("credentials", self.credentials.is_some()),
            ("federated_token_file", self.federated_token_file.is_some()),
            ("graph_url", self.graph_url.is_some()),
            ("imds_url", self.imds_url.is_some()),
            ("interface", self.interface.is_some()),
            ("object_id", self.object_id.is_some()),
            ("password_file", self.password_file.is_some()),
            ("region", self.region.is_some()),
            ("resource", self.resource.is_some()),
            ("resource_id", self.resource_id.is_some()),
            ("secret_file", self.secret_file.is_some()),
            ("tenant_id", self.tenant_id.is_some()),
            ("verify_every", self.verify_every.is_some()),
        ]
    }

    /// Refuses the first of the login keys that is set and is unwanted.
    fn refuse(&self, is_unwanted: impl Fn(&str) -> bool, why: &str) -> Result<(), BadKey> {
        self.login_keys()
            .into_iter()
            .try_for_each(|(key, is_set)| require(!is_set || !is_unwanted(key), key, why))
    }

    fn allow_only(&self, allowed: &[&str], why: &str) -> Result<(), BadKey> {
        self.refuse(|key| !allowed.contains(&key), why)
    }
}

const KEYSTONE_ONLY: [&str; 4] = ["cloud", "interface", "region", "verify_every"];
const ENTRA_KEYS: [&str; 5] = ["ask_graph", "authority", "ca", "graph_url", "resource"];

fn path(file: &Option<SecretFile>) -> Option<PathBuf> {
    file.clone().map(|file| file.0)
}

pub fn azure(keys: &Keys) -> Result<Azure, BadKey> {
    keys.refuse(|key| KEYSTONE_ONLY.contains(&key), "applies only with issuer = \"keystone\"")?;
    require(
        !keys.formats.contains(&Format::CloudsYaml),
        "formats",
        "only a Keystone token has a clouds.yaml",
    )?;
    let source = match (path(&keys.credentials), keys.tenant_id.clone()) {
        (Some(file), _) => {
            let why = "cannot be used with `credentials`, which names the identity and its secret";
            keys.allow_only(&[&ENTRA_KEYS[..], &["credentials", "imds_url"]].concat(), why)?;
            Source::CloudConfig(file)
        }
        (None, Some(tenant_id)) => service_principal(keys, tenant_id)?,
        (None, None) => Source::Managed(managed_identity(keys)?),
    };
    let resource = keys.resource.as_deref().ok_or_else(|| bad_key("resource", "is missing"))?;
    Ok(Azure {
        // People paste the scope that an SDK takes, which IMDS does not know.
        resource: resource.strip_suffix("/.default").unwrap_or(resource).into(),
        source,
        imds_url: keys.imds_url.clone().map(|url| url.without_path("imds_url")).transpose()?,
        authority: server("authority", &keys.authority, &["", "/adfs"])?,
        tls: Tls::trusting(keys.ca.clone()),
        ask_graph: keys.ask_graph || keys.graph_url.is_some(),
        graph_url: server("graph_url", &keys.graph_url, &[""])?,
    })
}

/// A server that gets a secret or a token.
fn server(key: &'static str, url: &Option<HttpUrl>, paths: &[&str]) -> Result<Option<Url>, BadKey> {
    let Some(HttpUrl(url)) = url.clone() else { return Ok(None) };
    require(is_private(&url), key, "must begin with https://")?;
    let is_bare = paths.contains(&url.path().trim_end_matches('/'));
    require(is_bare, key, "takes only a scheme, a host and a port")?;
    Ok(Some(url))
}

fn managed_identity(keys: &Keys) -> Result<Identity, BadKey> {
    let why = "applies only to a service principal, which needs `credentials` or `tenant_id`";
    keys.allow_only(&["client_id", "imds_url", "object_id", "resource", "resource_id"], why)?;
    match (keys.client_id.clone(), keys.object_id.clone(), keys.resource_id.clone()) {
        (None, None, None) => Ok(Identity::System),
        (Some(id), None, None) => Ok(Identity::ClientId(id)),
        (None, Some(id), None) => Ok(Identity::ObjectId(id)),
        (None, None, Some(id)) => Ok(Identity::ResourceId(id)),
        _ => Err(bad_key("client_id", "give only one of client_id, object_id and resource_id")),
    }
}

fn service_principal(keys: &Keys, tenant_id: String) -> Result<Source, BadKey> {
    let why = "applies only to a managed identity, and `tenant_id` asks for a service principal";
    keys.refuse(|key| ["imds_url", "object_id", "resource_id"].contains(&key), why)?;
    let client_id =
        keys.client_id.clone().ok_or_else(|| bad_key("tenant_id", "needs `client_id` beside it"))?;
    require(is_id(&tenant_id), "tenant_id", "must be the tenant's id, or its domain name")?;
    require(is_id(&client_id), "client_id", "must be the application's id")?;
    let password_file = path(&keys.password_file);
    require(
        password_file.is_none() || keys.certificate.is_some(),
        "password_file",
        "is for a `certificate`; a client secret goes in `secret_file`",
    )?;
    let proof = match (path(&keys.secret_file), path(&keys.certificate), path(&keys.federated_token_file)) {
        (Some(path), None, None) => ProofFile::Secret(path),
        (None, Some(path), None) => ProofFile::Certificate { path, password_file },
        (None, None, Some(path)) => ProofFile::Federated(path),
        _ => {
            return Err(bad_key(
                "tenant_id",
                "needs exactly one of secret_file, certificate and federated_token_file",
            ));
        }
    };
    Ok(Source::Keys { tenant_id, client_id, proof })
}

pub fn keystone(keys: &Keys) -> Result<Keystone, BadKey> {
    let allowed = [&KEYSTONE_ONLY[..], &["ca", "credentials", "password_file"]].concat();
    keys.allow_only(&allowed, "applies only with issuer = \"azure\"")?;
    let interface =
        keys.interface.as_ref().map(|name| name.to_lowercase().trim_end_matches("url").to_owned());
    let is_known = interface.as_deref().is_none_or(|name| ["public", "internal", "admin"].contains(&name));
    require(is_known, "interface", "must be \"public\", \"internal\" or \"admin\"")?;
    Ok(Keystone {
        credentials: path(&keys.credentials),
        cloud: keys.cloud.clone(),
        password_file: path(&keys.password_file),
        ca: keys.ca.clone().map(|file| file.0),
        region: keys.region.clone(),
        interface,
    })
}
