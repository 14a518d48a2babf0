//! Keystone's answer to a good login. Only the token and its expiry must be there.

use serde::Deserialize;

use super::catalog::{self, Service};
use crate::remote::http::Reply;
use crate::remote::openstack::credentials::{Credentials, Method};
use crate::remote::openstack::{Cloud, time};
use crate::remote::{CredentialEnd, Error, Issued, Origin};

/// Ids stay in memory with the token. Keystone's own have at most 64 characters.
const MAX_ID: usize = 256;

#[derive(Deserialize)]
struct Body {
    token: Token,
}

#[derive(Deserialize)]
struct Token {
    expires_at: Option<String>,
    issued_at: Option<String>,
    user: Option<Entity>,
    project: Option<Entity>,
    application_credential: Option<Entity>,
    catalog: Option<Vec<Service>>,
}

#[derive(Default, Deserialize)]
struct Entity {
    id: Option<String>,
    password_expires_at: Option<String>,
}

/// Also gives the id of the application credential that was used.
pub fn read(reply: Reply, credentials: &Credentials) -> Result<(Issued, Option<String>), Error> {
    let lacks = |what: &str| Error::Failed(format!("Keystone answers {} with no {what}", reply.status));
    let Body { token } = reply.json()?;
    let secret = reply.header("X-Subject-Token").filter(|secret| !secret.is_empty());
    let secret = secret.ok_or_else(|| lacks("X-Subject-Token"))?;
    let expires_at =
        token.expires_at.as_deref().and_then(time::parse).ok_or_else(|| lacks("readable expires_at"))?;
    let issued_at = token.issued_at.as_deref().and_then(time::parse);
    let user = token.user.unwrap_or_default();
    let (password_expires_at, asked_id) = match &credentials.method {
        Method::Password { .. } => (user.password_expires_at, None),
        Method::ApplicationCredentialId(id) => (None, Some(id.clone())),
        Method::ApplicationCredentialName { .. } => (None, None),
    };
    let (region, interface) = (credentials.region.clone(), credentials.interface.clone());
    let is_id = |id: &String| id.len() <= MAX_ID;
    let cloud = Cloud {
        auth_url: credentials.auth_url.clone(),
        user_id: user.id.filter(is_id).unwrap_or_default(),
        project_id: token.project.and_then(|project| project.id).filter(is_id),
        endpoints: catalog::endpoints(&token.catalog.unwrap_or_default(), region.as_deref(), &interface),
        region,
        interface,
        tls: credentials.tls.clone(),
    };
    let issued = Issued {
        secret: secret.into(),
        expires_at,
        issued_at,
        // Keystone makes each token on the spot, while `Date` may be a proxy's.
        issuer_now: issued_at.or_else(|| reply.date()),
        expires_in: None,
        origin: Origin::Keystone(cloud.into()),
        credential_end: password_expires_at
            .as_deref()
            .and_then(time::parse)
            .map_or(CredentialEnd::Never, CredentialEnd::At),
    };
    Ok((issued, token.application_credential.and_then(|used| used.id).filter(is_id).or(asked_id)))
}
