//! Keystone's answer to a good login. Only the token and its expiry must be there.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::catalog::{self, Service};
use crate::remote::http::Reply;
use crate::remote::openstack::Cloud;
use crate::remote::openstack::credentials::{Credentials, Method};
use crate::remote::{Error, Issued};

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
pub fn read(reply: &Reply, credentials: &Credentials) -> Result<(Issued, Option<String>), Error> {
    let lacks = |what: &str| Error::Failed(format!("Keystone answers {} with no {what}", reply.status));
    let Body { token } = reply.json()?;
    let secret = reply.header("X-Subject-Token").filter(|secret| !secret.is_empty());
    let secret = secret.ok_or_else(|| lacks("X-Subject-Token"))?;
    let expires_at =
        token.expires_at.as_deref().and_then(instant).ok_or_else(|| lacks("readable expires_at"))?;
    let issued_at = token.issued_at.as_deref().and_then(instant);
    let user = token.user.unwrap_or_default();
    let (password_expires_at, asked_id) = match &credentials.method {
        Method::Password { .. } => (user.password_expires_at, None),
        Method::ApplicationCredentialId(id) => (None, Some(id.clone())),
        Method::ApplicationCredentialName { .. } => (None, None),
    };
    let (region, interface) = (credentials.region.clone(), credentials.interface.clone());
    let cloud = Cloud {
        auth_url: credentials.auth_url.clone(),
        user_id: user.id.unwrap_or_default(),
        project_id: token.project.and_then(|project| project.id),
        endpoints: catalog::endpoints(&token.catalog.unwrap_or_default(), region.as_deref(), &interface),
        region,
        interface,
        tls: credentials.tls.clone(),
        credential_expires_at: password_expires_at.as_deref().and_then(instant),
    };
    let issued = Issued {
        secret: secret.into(),
        expires_at,
        issued_at,
        // Keystone makes each token on the spot, while `Date` may be a proxy's.
        issuer_now: issued_at.or_else(|| reply.date()),
        expires_in: None,
        cloud: Some(cloud),
    };
    Ok((issued, token.application_credential.and_then(|used| used.id).or(asked_id)))
}

/// Keystone's times are in UTC, whether or not they say so.
pub fn instant(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_the_same_instant_with_or_without_a_fraction_or_a_zone() {
        for end in [
            "10:00:00.000000Z",
            "10:00:00Z",
            "10:00:00.000000",
            "10:00:00",
            "19:00:00+09:00",
            "10:00:00+0000",
        ] {
            assert_eq!(instant(&format!("2026-03-01T{end}")).unwrap().as_second(), 1_772_359_200, "{end}");
        }
        assert_eq!(instant("soon"), None);
    }
}
