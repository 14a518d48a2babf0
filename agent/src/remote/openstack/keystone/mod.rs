//! Keystone v3: logging in, and asking whether a token still holds.

mod catalog;
mod reply;
mod request;

use std::time::Duration;

use reqwest::RequestBuilder;
use secrecy::SecretString;
use serde::Deserialize;
use tokio::time::timeout;
use url::Url;

pub use self::request::who;
use super::Cloud;
use super::credentials::{Credentials, Method};
use crate::remote::http::{Client, Limit, Reply, secret_header};
use crate::remote::{CredentialEnd, Error, Issued, Origin, quote};

const SERVICE: &str = "Keystone";

/// The token is in hand by then, and must not wait long for an optional fact.
const EXPIRY_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub enum LoginError {
    /// Keystone does not take the password or the scope. This counts towards a lockout.
    WrongPassword(Error),
    /// The user, the trust or the application credential is unknown or refused.
    Rejected(Error),
    /// The password is right, and not enough.
    NeedsSecondFactor,
    Other(Error),
}

impl From<Error> for LoginError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub async fn login(credentials: &Credentials) -> Result<Issued, LoginError> {
    let client = Client::new(SERVICE, &credentials.tls).await?;
    let request = client.request(reqwest::Method::POST, url(&credentials.auth_url, &["auth", "tokens"])?);
    let reply = client.fetch(request.json(&request::body(credentials)), Limit::TOKEN).await?;
    if !reply.is_success() {
        return Err(refusal(&reply, credentials));
    }
    let (mut issued, application_credential) = reply::read(reply, credentials)?;
    if let (Origin::Keystone(cloud), Some(id)) = (&issued.origin, application_credential) {
        let end = application_credential_end(&client, cloud, &issued.secret, &id).await;
        issued.credential_end =
            end.unwrap_or_else(|| CredentialEnd::Unknown("Keystone does not tell it".into()));
    }
    Ok(issued)
}

/// `None` where Keystone did not say.
pub async fn is_alive(cloud: &Cloud, token: &SecretString) -> Option<bool> {
    let client = Client::new(SERVICE, &cloud.tls).await.ok()?;
    let request = client.request(reqwest::Method::HEAD, url(&cloud.auth_url, &["auth", "tokens"]).ok()?);
    let request = with_token(request, token)?
        .header("X-Subject-Token", secret_header("", token).ok()?)
        // Without it, Keystone calls a token dead whose application credential has access rules.
        .header("OpenStack-Identity-Access-Rules", "1.0");
    let status = client
        .fetch(request, Limit::SMALL)
        .await
        .inspect_err(|error| tracing::debug!("{error}"))
        .ok()?
        .status;
    tracing::debug!("Keystone answers {status} about the token");
    match status {
        200 | 204 => Some(true),
        401 | 404 => Some(false),
        _ => None,
    }
}

fn refusal(reply: &Reply, credentials: &Credentials) -> LoginError {
    #[derive(Deserialize)]
    struct Body {
        error: Refusal,
    }
    #[derive(Deserialize)]
    struct Refusal {
        message: String,
    }
    let message = &reply.json().map(|body: Body| body.error.message).unwrap_or_default();
    // An echo may escape the secret's punctuation in any way, so each stretch between is hidden too.
    let secret = credentials.secret.expose();
    let stretches = secret.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    let hidden: Vec<_> = [secret].into_iter().chain(stretches.filter(|part| part.len() > 3)).collect();
    let error = reply.error(quote(message, &hidden));
    let is_password = matches!(credentials.method, Method::Password { .. });
    match reply.status {
        401 if reply.header("Openstack-Auth-Receipt").is_some() => LoginError::NeedsSecondFactor,
        401 if is_password => LoginError::WrongPassword(error),
        401 | 403 => LoginError::Rejected(error),
        // Any other 404 is from a wrong URL.
        404 if message.starts_with("Could not find") => LoginError::Rejected(error),
        _ => LoginError::Other(error),
    }
}

/// A token does not tell when its application credential ends, but its user may ask.
async fn application_credential_end(
    client: &Client,
    cloud: &Cloud,
    token: &SecretString,
    id: &str,
) -> Option<CredentialEnd> {
    #[derive(Deserialize)]
    struct Body {
        application_credential: Credential,
    }
    #[derive(Deserialize)]
    struct Credential {
        expires_at: Option<String>,
    }
    let url = url(&cloud.auth_url, &["users", &cloud.user_id, "application_credentials", id]).ok()?;
    let request = with_token(client.request(reqwest::Method::GET, url), token)?;
    let body: Body =
        timeout(EXPIRY_TIMEOUT, client.fetch(request, Limit::TOKEN)).await.ok()?.ok()?.json().ok()?;
    match body.application_credential.expires_at {
        Some(end) => super::time::parse(&end).map(CredentialEnd::At),
        None => Some(CredentialEnd::Never),
    }
}

fn with_token(request: RequestBuilder, token: &SecretString) -> Option<RequestBuilder> {
    Some(request.header("X-Auth-Token", secret_header("", token).ok()?))
}

fn url(auth_url: &str, segments: &[&str]) -> Result<Url, Error> {
    let invalid = || Error::Failed("auth_url is not a URL".into());
    let mut url = Url::parse(auth_url).map_err(|_| invalid())?;
    url.path_segments_mut().map_err(|()| invalid())?.extend(segments);
    Ok(url)
}
