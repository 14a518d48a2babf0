//! Reads the current context of a kubeconfig. It runs no `exec` plugin.

use std::path::{Path, PathBuf};

use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

use super::Error;
use super::tls::{Identity, Pem};
use crate::config::RedactedUrl;
use crate::host::settle;
use crate::{input, yaml};

#[derive(Clone)]
pub struct Kubeconfig {
    pub server: RedactedUrl,
    /// Files that it names have not been read yet.
    pub identity: Identity,
    token: Option<SecretString>,
    token_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    clusters: Option<Vec<Named>>,
    users: Option<Vec<Named>>,
    contexts: Option<Vec<Named>>,
    current_context: Option<String>,
}

/// An entry of any of the three lists.
#[derive(Deserialize)]
struct Named {
    name: Option<String>,
    cluster: Option<Cluster>,
    user: Option<User>,
    context: Option<Context>,
}

#[derive(Deserialize)]
struct Context {
    cluster: Option<String>,
    user: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: Option<String>,
    certificate_authority: Option<String>,
    certificate_authority_data: Option<String>,
    insecure_skip_tls_verify: Option<serde_json::Value>,
    tls_server_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct User {
    client_certificate: Option<String>,
    client_certificate_data: Option<String>,
    client_key: Option<String>,
    client_key_data: Option<String>,
    token: Option<String>,
    #[serde(rename = "tokenFile")]
    token_file: Option<String>,
}

impl Kubeconfig {
    /// Reads it on another thread, and waits out a renewal that is under way.
    pub async fn load(path: &Path) -> Result<Self, Error> {
        let path = path.to_owned();
        settle::read(vec![path.clone()], move || Self::read(&path)).await
    }

    /// Reads the file, and so blocks.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(path, input::read_secret(path)?.expose())
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, Error> {
        let invalid =
            |why: &str| Error::Failed(format!("{} is not a usable kubeconfig: {why}", path.display()));
        let file: File = yaml::parse_as(text).map_err(|why| invalid(&why.to_string()))?;
        let context = pick(file.contexts, present(file.current_context)).and_then(|entry| entry.context);
        let context = context.ok_or_else(|| invalid("`current-context` names none of its contexts"))?;
        let cluster = pick(file.clusters, present(context.cluster)).and_then(|entry| entry.cluster);
        let cluster = cluster.ok_or_else(|| invalid("its context names none of its clusters"))?;
        let user = match present(context.user) {
            None => None,
            name => {
                pick(file.users, name).ok_or_else(|| invalid("its context names none of its users"))?.user
            }
        };
        let user = user.unwrap_or_default();

        let resolve = |file| present(file).map(|file| path.parent().unwrap_or(path).join(file));
        let pem = |field, data, file| match present(data) {
            Some(data) => Some(Pem::Embedded { kubeconfig: path.into(), field, base64: data.into() }),
            None => resolve(file).map(Pem::File),
        };
        let server_name = present(cluster.tls_server_name).map(TryInto::try_into).transpose();
        let identity = Identity {
            ca: pem(
                "certificate-authority-data",
                cluster.certificate_authority_data,
                cluster.certificate_authority,
            ),
            cert: pem("client-certificate-data", user.client_certificate_data, user.client_certificate),
            key: pem("client-key-data", user.client_key_data, user.client_key),
            insecure: cluster.insecure_skip_tls_verify.is_some_and(|flag| flag == true || flag == "true"),
            server_name: server_name.map_err(|_| invalid("`tls-server-name` is not a host name"))?,
        };
        // client-go takes a server with no scheme too.
        let with_scheme =
            |server: String| if server.contains("://") { server } else { format!("https://{server}") };
        let server = cluster.server.and_then(|server| Url::parse(&with_scheme(server)).ok());
        Ok(Self {
            server: server.ok_or_else(|| invalid("`server` is not a URL"))?.into(),
            identity,
            token: present(user.token).map(Into::into),
            token_file: resolve(user.token_file),
        })
    }

    /// The bearer token, if the user has one. As in client-go, `tokenFile` wins and is read each time.
    pub async fn token(&self) -> Result<Option<SecretString>, Error> {
        let Some(path) = self.token_file.clone() else { return self.read_token() };
        let kubeconfig = self.clone();
        settle::read(vec![path], move || kubeconfig.read_token()).await
    }

    /// The same, but it blocks.
    pub fn read_token(&self) -> Result<Option<SecretString>, Error> {
        let Some(path) = &self.token_file else { return Ok(self.token.clone()) };
        Ok(Some(input::read_secret(path)?.expose().trim().into()))
    }
}

/// Go writes an unset field as an empty string.
fn present(field: Option<String>) -> Option<String> {
    field.filter(|text| !text.is_empty())
}

/// The entry of that name or, with no name, the only one.
fn pick(entries: Option<Vec<Named>>, name: Option<String>) -> Option<Named> {
    let entries = entries?;
    let is_the_only_one = entries.len() == 1;
    entries.into_iter().find(|entry| if name.is_some() { entry.name == name } else { is_the_only_one })
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    const TEXT: &str = "
clusters:
- {name: other, cluster: {server: 'https://other'}}
- {name: c, cluster: {server: '192.0.2.4:6443', certificate-authority: pki/ca.crt, insecure-skip-tls-verify: false}}
users:
- {name: u, user: {client-certificate-data: aGk=, client-certificate: unused, client-key: /k, token: hunter2}}
contexts:
- {name: old, context: {cluster: other, user: gone}}
- {name: now, context: {cluster: c, user: u}}
current-context: now
";

    fn parse(text: &str) -> Result<Kubeconfig, Error> {
        Kubeconfig::parse("/etc/k/a.conf".as_ref(), text)
    }

    #[tokio::test]
    async fn the_current_context_gives_the_server_and_the_identity() {
        let kubeconfig = parse(TEXT).unwrap();
        let Identity { ca, cert, key, insecure, .. } = kubeconfig.identity.clone();
        assert_eq!((kubeconfig.server.as_str(), insecure), ("https://192.0.2.4:6443/", false));
        assert_eq!(
            [ca, cert, key].map(|pem| pem.unwrap().to_string()),
            ["/etc/k/pki/ca.crt", "/etc/k/a.conf (client-certificate-data)", "/k"]
        );
        assert_eq!(kubeconfig.token().await.unwrap().unwrap().expose_secret(), "hunter2");
    }

    #[test]
    fn a_broken_file_is_refused_without_a_word_of_it() {
        for (text, words) in [
            (TEXT.replace("context: now", "context: old"), "none of its users"),
            (TEXT.replace("current-context: now", ""), "none of its contexts"),
            (TEXT.replace("192.0.2.4", "[hunter2"), "not a URL"),
            ("users: hunter2".into(), "not a usable kubeconfig"),
            (String::new(), "not a usable kubeconfig"),
        ] {
            let error = parse(&text).err().unwrap().to_string();
            assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
        }
    }
}
