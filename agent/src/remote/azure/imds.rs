//! Managed-identity tokens from the instance metadata service.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use azure_core::credentials::TokenCredential;
use azure_core::error::ErrorKind;
use azure_core::http::{AsyncRawResponse, ClientOptions, HttpClient, Request, Transport};
use azure_identity::{ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde::Deserialize;
use url::Url;

use crate::config::Tls;
use crate::host::lock;
use crate::remote::http::{Client, Limit, Reply};
use crate::remote::{Error, Issued, quote};
use crate::token::config::{Azure, Identity};

/// With any of these set, azure_identity asks somewhere else, perhaps at our own endpoint.
pub const MISLEADING_VARIABLES: [&str; 4] =
    ["IDENTITY_ENDPOINT", "IDENTITY_HEADER", "MSI_ENDPOINT", "MSI_SECRET"];

/// One attempt.
pub async fn fetch(config: &Azure) -> Result<Issued, Error> {
    let transport = Arc::new(OneExchange { base: config.imds_url.clone(), outcome: Mutex::default() });
    ask(config, transport.clone()).await?;
    let outcome = lock(&transport.outcome).take();
    let reply = outcome.ok_or_else(|| Error::Failed("azure_identity made no request".into()))??;
    if !reply.is_success() {
        let Refusal { error, error_description } = reply.json().unwrap_or_default();
        return Err(reply.error(quote(&error_description.or(error).unwrap_or_default(), &[])));
    }
    read_token(&reply.json()?, reply.date())
}

async fn ask(config: &Azure, transport: Arc<dyn HttpClient>) -> Result<(), Error> {
    let user_assigned_id = match config.identity.clone() {
        Identity::System => None,
        Identity::ClientId(id) => Some(UserAssignedId::ClientId(id)),
        Identity::ObjectId(id) => Some(UserAssignedId::ObjectId(id)),
        Identity::ResourceId(id) => Some(UserAssignedId::ResourceId(id)),
    };
    let client_options = ClientOptions { transport: Some(Transport::new(transport)), ..Default::default() };
    // A new credential each time, since it would answer from its cache.
    let credential = ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
        user_assigned_id,
        client_options,
    }));
    let credential = credential.map_err(|error| Error::Failed(error.to_string()))?;
    // The outcome is in the transport.
    let _ = credential.get_token(&[&config.resource], None).await;
    Ok(())
}

/// Sends azure_identity's request and keeps the reply from it. Given the reply, it would retry for
/// minutes, misreport a 400, refuse numeric times and accept an expired token.
struct OneExchange {
    base: Option<Url>,
    outcome: Mutex<Option<Result<Reply, Error>>>,
}

impl std::fmt::Debug for OneExchange {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("OneExchange")
    }
}

impl OneExchange {
    async fn send(&self, request: &Request) -> Result<Reply, Error> {
        let mut url = self.base.clone().unwrap_or_else(|| request.url().clone());
        url.set_path(request.url().path());
        url.set_query(request.url().query());
        let client = Client::direct("IMDS", &Tls::default()).await?;
        client.fetch(client.request(reqwest::Method::GET, url).header("Metadata", "true"), Limit::TOKEN).await
    }
}

#[async_trait::async_trait]
impl HttpClient for OneExchange {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let outcome = self.send(request).await;
        *lock(&self.outcome) = Some(outcome);
        // The one kind of error that it does not retry.
        Err(ErrorKind::Other.into())
    }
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
enum Seconds {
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

    fn moment(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.count()?).ok()
    }
}

fn read_token(body: &Body, date: Option<Timestamp>) -> Result<Issued, Error> {
    let failed = |what| Error::Failed(format!("IMDS answers 200 with {what}"));
    let token = body.access_token.as_deref().ok_or_else(|| failed("no token"))?;
    let expires_in = body.expires_in.as_ref().and_then(Seconds::count);
    let expires_in = expires_in.map(|seconds| Duration::from_secs(seconds.max(0).cast_unsigned()));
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
        cloud: None,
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

    #[derive(Debug, Default)]
    struct Recorder(Mutex<Vec<String>>);

    #[async_trait::async_trait]
    impl HttpClient for Recorder {
        async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
            self.0.lock().unwrap().push(request.url().to_string());
            Err(ErrorKind::Other.into())
        }
    }

    #[tokio::test]
    async fn the_default_address_is_the_metadata_service_and_is_asked_once() {
        let recorder = Arc::new(Recorder::default());
        let config = Azure {
            resource: "https://r/".into(),
            identity: Identity::ResourceId("/a&b".into()),
            imds_url: None,
        };
        ask(&config, recorder.clone()).await.unwrap();
        let query = "api-version=2019-08-01&resource=https%3A%2F%2Fr%2F&msi_res_id=%2Fa%26b";
        assert_eq!(
            *recorder.0.lock().unwrap(),
            [format!("http://169.254.169.254/metadata/identity/oauth2/token?{query}")]
        );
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
            let issued = read_token(&Body::deserialize(&body).unwrap(), Timestamp::from_second(1000).ok());
            assert_eq!(issued.ok().map(|issued| issued.expires_at.as_second()), expected, "{body}");
        }
    }
}
