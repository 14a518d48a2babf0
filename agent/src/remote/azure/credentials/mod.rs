//! Azure credentials, from azure.json or from a section's own keys.

mod certificate;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use url::Url;

pub use self::certificate::Certificate;
use super::CloudConfig;
use super::cloud::{Cloud, PUBLIC};
use super::imds::Identity;
use crate::config::Tls;
use crate::input;
use crate::remote::http::Client;
use crate::remote::{Error, Secret, tls};

/// The tenant of an Azure Stack that has its own login service.
const ADFS: &str = "adfs";

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub resource: String,
    pub source: Source,
    pub imds_url: Option<Url>,
    pub authority: Option<Url>,
    /// For the authority and Microsoft Graph.
    pub tls: Tls,
    pub ask_graph: bool,
    pub graph_url: Option<Url>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Managed(Identity),
    CloudConfig(PathBuf),
    Keys { tenant_id: String, client_id: String, proof: ProofFile },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProofFile {
    Secret(PathBuf),
    Certificate { path: PathBuf, password_file: Option<PathBuf> },
    Federated(PathBuf),
}

#[derive(Debug, PartialEq, Hash)]
pub enum Credentials {
    Managed(Identity),
    Principal(Box<Principal>),
}

/// A service principal.
#[derive(Debug, PartialEq, Hash)]
pub struct Principal {
    pub tenant_id: String,
    pub client_id: String,
    pub proof: Proof,
    pub token_url: Url,
    /// Absent in a cloud whose addresses we do not know.
    pub graph_url: Option<Url>,
    ca: Option<PathBuf>,
    /// Makes a changed CA file count as new credentials.
    ca_hash: u64,
}

#[derive(Debug, PartialEq, Hash)]
pub enum Proof {
    Secret(Secret),
    Certificate(Certificate),
    Federated(Secret),
}

impl Config {
    /// Tells this section's tokens from those of any other identity or audience, as far as the config shows.
    pub fn identity_key(&self) -> String {
        let (who, server) = match &self.source {
            Source::Managed(identity) => (identity.id().unwrap_or_default().into(), &self.imds_url),
            Source::CloudConfig(path) => (path.display().to_string(), &self.authority),
            Source::Keys { tenant_id, client_id, .. } => {
                (format!("{tenant_id}/{client_id}"), &self.authority)
            }
        };
        format!("{} {who} {}", self.resource, server.as_ref().map_or("", Url::as_str))
    }

    fn principal(
        &self,
        tenant_id: &str,
        client_id: &str,
        proof: Proof,
        cloud: Option<&Cloud>,
    ) -> Result<Credentials, Error> {
        let authority = self.authority.as_ref().map(Url::as_str).or(cloud.map(|cloud| cloud.authority));
        let authority = authority.ok_or_else(|| {
            Error::Failed(
                "the cloud is Azure Stack, or has an unknown name; set `authority` to its login service"
                    .into(),
            )
        })?;
        let path =
            if tenant_id.eq_ignore_ascii_case(ADFS) || authority.trim_end_matches('/').ends_with("/adfs") {
                "/adfs/oauth2/token".into()
            } else {
                format!("/{tenant_id}/oauth2/v2.0/token")
            };
        let token_url = Url::parse(authority).and_then(|url| url.join(&path));
        let known_graph = || Cloud::with_authority(authority)?.graph.parse().ok();
        tls::load(&self.tls)?;
        Ok(Credentials::Principal(Box::new(Principal {
            tenant_id: tenant_id.into(),
            client_id: client_id.into(),
            proof,
            token_url: token_url
                .map_err(|error| Error::Failed(format!("the authority is unusable: {error}")))?,
            graph_url: self.graph_url.clone().or_else(known_graph),
            ca: self.tls.ca.clone(),
            ca_hash: input::content_hash(&self.tls.files()),
        })))
    }
}

impl Principal {
    /// Plain HTTP is allowed only on this host, and so never goes through a proxy.
    pub async fn client(&self, service: &'static str, url: &Url) -> Result<Client, Error> {
        let tls = Tls { ca: self.ca.clone(), ..Tls::default() };
        if url.scheme() == "http" {
            Client::direct(service, &tls).await
        } else {
            Client::new(service, &tls).await
        }
    }
}

/// Whether `text` can be a tenant's or an application's id. A secret that was put in its place cannot.
pub fn is_id(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
    text.len() <= 256 && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_plain)
}

/// Reads the credentials, and adds to `files` each path that they depend on. It blocks.
pub fn load(config: &Config, files: &mut Vec<PathBuf>) -> Result<Credentials, Error> {
    files.extend(config.tls.files());
    match &config.source {
        Source::Managed(identity) => Ok(Credentials::Managed(identity.clone())),
        Source::CloudConfig(path) => {
            files.push(path.clone());
            from_cloud_config(
                config,
                input::read_secret(path)?.expose(),
                path.parent().unwrap_or(path),
                files,
            )
            .map_err(|error| match error {
                Error::Absent(why) => Error::Absent(format!("{}: {why}", path.display())),
                other => Error::Failed(format!("{}: {other}", path.display())),
            })
        }
        Source::Keys { tenant_id, client_id, proof } => {
            let proof = match proof {
                ProofFile::Secret(path) => Proof::Secret(read_secret(path, files)?),
                ProofFile::Federated(path) => Proof::Federated(read_secret(path, files)?),
                ProofFile::Certificate { path, password_file } => {
                    let password = password_file.as_ref().map(|path| read_secret(path, files)).transpose()?;
                    read_certificate(path, password.as_ref().map_or("", Secret::expose), files)?
                }
            };
            let cloud = Cloud::with_resource_manager(&config.resource).unwrap_or(&PUBLIC);
            config.principal(tenant_id, client_id, proof, Some(cloud))
        }
    }
}

/// The order is the cloud controller's.
fn from_cloud_config(
    config: &Config,
    text: &str,
    dir: &Path,
    files: &mut Vec<PathBuf>,
) -> Result<Credentials, Error> {
    let file = CloudConfig::parse(text).map_err(|why| Error::Failed(why.to_string()))?;
    let required = |key: &str| match file.text(key) {
        None => Err(Error::Failed(format!("it has no {key}"))),
        Some(text) if text.starts_with(['<', '$', '{']) && text.ends_with(['>', '}']) => {
            Err(Error::Failed(format!("{key} is still a placeholder")))
        }
        Some(text) => Ok(text),
    };
    let id = |key: &str| {
        Some(required(key)?)
            .filter(|text| is_id(text))
            .ok_or_else(|| Error::Failed(format!("{key} is not an id")))
    };
    let federated = |files| {
        Ok::<_, Error>(Proof::Federated(read_secret(&dir.join(required("aadFederatedTokenFile")?), files)?))
    };
    let proof = if file.flag("useFederatedWorkloadIdentityExtension") {
        federated(files)?
    } else if file.flag("useManagedIdentityExtension") {
        return Ok(Credentials::Managed(match file.text("userAssignedIdentityID") {
            None => Identity::System,
            Some(id) if id.to_lowercase().contains("/subscriptions/") => Identity::ResourceId(id.into()),
            Some(_) => Identity::ClientId(id("userAssignedIdentityID")?.into()),
        }));
    } else if file.text("aadClientId") == Some("msi") {
        return Err(Error::Failed(
            "aadClientId is \"msi\", but useManagedIdentityExtension is not true".into(),
        ));
    } else if file.text("aadClientSecret").is_some() {
        Proof::Secret(required("aadClientSecret")?.into())
    } else if let Some(path) = file.text("aadClientCertPath") {
        read_certificate(&dir.join(path), file.text("aadClientCertPassword").unwrap_or_default(), files)?
    } else if file.text("aadFederatedTokenFile").is_some() {
        federated(files)?
    } else {
        let keys = "aadClientSecret, aadClientCertPath, aadFederatedTokenFile or useManagedIdentityExtension";
        return Err(Error::Failed(format!("it holds no credentials: it needs {keys}")));
    };
    let is_adfs = file.text("identitySystem").is_some_and(|system| system.eq_ignore_ascii_case(ADFS));
    let tenant_id = if is_adfs { ADFS } else { id("tenantId")? };
    config.principal(tenant_id, id("aadClientId")?, proof, file.cloud().filter(|_| !is_adfs))
}

fn read_secret(path: &Path, files: &mut Vec<PathBuf>) -> Result<Secret, Error> {
    files.push(path.into());
    match input::read_secret(path)?.expose().trim() {
        "" => Err(Error::Failed(format!("{} is empty", path.display()))),
        text if text.contains('\n') => {
            Err(Error::Failed(format!("{} must hold one line, the secret", path.display())))
        }
        text => Ok(text.into()),
    }
}

fn read_certificate(path: &Path, password: &str, files: &mut Vec<PathBuf>) -> Result<Proof, Error> {
    files.push(path.into());
    let certificate = Certificate::parse(&input::read(path, input::FILE_LIMIT)?, password);
    certificate.map(Proof::Certificate).map_err(|why| Error::Failed(format!("{}: {why}", path.display())))
}
