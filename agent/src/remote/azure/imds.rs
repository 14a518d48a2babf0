//! Managed-identity tokens from the instance metadata service.

use std::fmt::{self, Display};
use std::time::Duration;

use azure_identity::{ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;

use super::sdk;
use crate::config::Tls;
use crate::remote::http::{Client, Limit};
use crate::remote::{CredentialEnd, Error, Issued, Origin, quote};

/// With any of these set, azure_identity asks somewhere else, perhaps at our own endpoint.
pub const MISLEADING_VARIABLES: [&str; 4] =
    ["IDENTITY_ENDPOINT", "IDENTITY_HEADER", "MSI_ENDPOINT", "MSI_SECRET"];

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub enum Identity {
    #[default]
    System,
    ClientId(String),
    ObjectId(String),
    ResourceId(String),
}

impl Identity {
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::System => None,
            Self::ClientId(id) | Self::ObjectId(id) | Self::ResourceId(id) => Some(id),
        }
    }

    /// Azure's ids are the same in any letter case.
    pub fn is_same(&self, other: &Self) -> bool {
        self.to_string().eq_ignore_ascii_case(&other.to_string())
    }
}

impl Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::System => write!(f, "the system-assigned identity"),
            Self::ClientId(id) => write!(f, "the identity with client id {id}"),
            Self::ObjectId(id) => write!(f, "the identity with object id {id}"),
            Self::ResourceId(id) => write!(f, "the identity with resource id {id}"),
        }
    }
}

/// One attempt. `server` stands in for the metadata service's own address.
pub async fn fetch(resource: &str, identity: &Identity, server: Option<&Url>) -> Result<Issued, Error> {
    let (url, client) =
        (url(resource, identity, server).await?, Client::direct("IMDS", &Tls::default()).await?);
    let reply = client
        .fetch(client.request(reqwest::Method::GET, url).header("Metadata", "true"), Limit::TOKEN)
        .await?;
    if !reply.is_success() {
        let Refusal { error, error_description } = reply.json().unwrap_or_default();
        return Err(reply.error(quote(&error_description.or(error).unwrap_or_default(), &[])));
    }
    read_token(
        &reply.json()?,
        reply.date(),
        Origin::Imds { resource: resource.into(), identity: identity.clone() },
    )
}

/// Sends nothing.
async fn url(resource: &str, identity: &Identity, server: Option<&Url>) -> Result<Url, Error> {
    let user_assigned_id = match identity.clone() {
        Identity::System => None,
        Identity::ClientId(id) => Some(UserAssignedId::ClientId(id)),
        Identity::ObjectId(id) => Some(UserAssignedId::ObjectId(id)),
        Identity::ResourceId(id) => Some(UserAssignedId::ResourceId(id)),
    };
    let credential = |client_options| {
        ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
            user_assigned_id,
            client_options,
        }))
    };
    let request = sdk::request(resource, credential).await?;
    let mut url = server.unwrap_or(request.url()).clone();
    url.set_path(request.url().path());
    url.set_query(request.url().query());
    Ok(url)
}

#[derive(Default, Deserialize)]
struct Refusal {
    error: Option<String>,
    error_description: Option<String>,
}

#[derive(Deserialize)]
struct Body {
    access_token: Option<String>,
    expires_in: Option<Seconds>,
    expires_on: Option<Seconds>,
    not_before: Option<Seconds>,
}

/// IMDS puts its numbers in quotes, and its emulators do not.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Seconds {
    Number(f64),
    Text(String),
}

impl Seconds {
    fn count(&self) -> Option<i64> {
        let number = match self {
            Self::Number(number) => *number,
            Self::Text(text) => text.trim().parse().ok()?,
        };
        number.is_finite().then_some(number as i64)
    }

    pub fn duration(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.count()?.max(0).cast_unsigned()))
    }

    fn moment(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.count()?).ok()
    }
}

fn read_token(body: &Body, date: Option<Timestamp>, origin: Origin) -> Result<Issued, Error> {
    let failed = |what| Error::Failed(format!("IMDS answers 200 with {what}"));
    let token = body.access_token.as_deref().ok_or_else(|| failed("no token"))?;
    let expires_in = body.expires_in.as_ref().and_then(Seconds::duration);
    let expires_at = (body.expires_on.as_ref().and_then(Seconds::moment))
        .or_else(|| claimed_expiry(token))
        .or_else(|| date.unwrap_or_else(Timestamp::now).checked_add(expires_in?).ok())
        .ok_or_else(|| failed("a token whose expiry cannot be read"))?;
    Ok(Issued {
        secret: token.into(),
        expires_at,
        issued_at: body.not_before.as_ref().and_then(Seconds::moment),
        issuer_now: date,
        expires_in,
        origin,
        credential_end: CredentialEnd::Never,
    })
}

fn claimed_expiry(jwt: &str) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Claims {
        exp: f64,
    }
    let payload = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    Seconds::Number(serde_json::from_slice::<Claims>(&payload).ok()?.exp).moment()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn the_default_address_is_the_metadata_service() {
        let url = url("https://r/", &Identity::ResourceId("/a&b".into()), None).await.unwrap();
        let query = "api-version=2019-08-01&resource=https%3A%2F%2Fr%2F&msi_res_id=%2Fa%26b";
        assert_eq!(url.as_str(), format!("http://169.254.169.254/metadata/identity/oauth2/token?{query}"));
    }

    #[test]
    fn the_expiry_is_expires_on_or_else_the_claim_or_else_expires_in() {
        let jwt = format!("h.{}.s", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":3000}"#));
        let rows = [
            (json!({"access_token": jwt, "expires_on": "2000", "expires_in": "5", "new": {}}), Some(2000)),
            (json!({"access_token": jwt, "expires_on": 2000, "expires_in": 5}), Some(2000)),
            (
                json!({"access_token": jwt, "expires_on": "06/20/2019 02:57:58 +00:00", "expires_in": "5"}),
                Some(3000),
            ),
            (json!({"access_token": "opaque", "expires_on": "NaN", "expires_in": "5"}), Some(1005)),
            (json!({"access_token": "opaque", "expires_on": 1e300, "expires_in": 1e300}), None),
            (json!({"access_token": "opaque"}), None),
            (json!({}), None),
        ];
        for (body, expected) in rows {
            let origin = Origin::Imds { resource: "r".into(), identity: Identity::System };
            let issued =
                read_token(&Body::deserialize(&body).unwrap(), Timestamp::from_second(1000).ok(), origin);
            assert_eq!(issued.ok().map(|issued| issued.expires_at.as_second()), expected, "{body}");
        }
    }
}
