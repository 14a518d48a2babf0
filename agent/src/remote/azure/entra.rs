//! A service principal's tokens, from Entra ID.

use std::time::Duration;

use azure_core::http::{ClientMethodOptions, Request};
use azure_identity::{
    ClientAssertion, ClientAssertionCredential, ClientAssertionCredentialOptions, ClientSecretCredential,
    ClientSecretCredentialOptions,
};
use bytes::Bytes;
use jiff::Timestamp;
use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde::Deserialize;

use super::credentials::{Principal, Proof};
use super::imds::Seconds;
use super::sdk;
use crate::remote::http::{Limit, Reply};
use crate::remote::{CredentialEnd, Error, Issued, Origin, Secret, quote};

#[derive(Debug)]
pub struct LoginError {
    pub error: Error,
    /// The number after `AADSTS`, where Entra ID gave one.
    pub code: Option<u32>,
}

impl From<Error> for LoginError {
    fn from(error: Error) -> Self {
        Self { error, code: None }
    }
}

/// One attempt. Each gives a new token.
pub async fn login(principal: &Principal, resource: &str) -> Result<Issued, LoginError> {
    #[derive(Deserialize)]
    struct Body {
        access_token: Option<String>,
        expires_in: Option<Seconds>,
    }
    let proof = match &principal.proof {
        Proof::Secret(secret) | Proof::Federated(secret) => secret.clone(),
        Proof::Certificate(certificate) => {
            let assertion = certificate.assertion(&principal.client_id, principal.token_url.as_str());
            assertion.map_err(|why| Error::Failed(why.to_string()))?.as_str().into()
        }
    };
    let form = Bytes::from(request(principal, &proof, resource).await?.body());
    let client = principal.client("Entra ID", &principal.token_url).await?;
    let request =
        client.request(Method::POST, principal.token_url.clone()).header(ACCEPT, "application/json");
    let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
    let reply = client.fetch(request, Limit::TOKEN).await?;
    if !reply.is_success() {
        return Err(refusal(&reply, proof.expose()));
    }
    let lacks = |what| Error::Failed(format!("Entra ID answers {} with no {what}", reply.status));
    let Body { access_token, expires_in } = reply.json()?;
    let secret = access_token.ok_or_else(|| lacks("token"))?.into();
    let now = reply.date().unwrap_or_else(Timestamp::now);
    let end = |life: Duration| now.checked_add(life).ok();
    let expires_at =
        expires_in.and_then(|life| end(life.duration()?)).ok_or_else(|| lacks("readable expires_in"))?;
    Ok(Issued {
        secret,
        expires_at,
        issued_at: Some(now),
        issuer_now: Some(now),
        expires_in: None,
        origin: Origin::Entra { resource: resource.into(), client_id: principal.client_id.clone() },
        credential_end: CredentialEnd::Never,
    })
}

async fn request(principal: &Principal, proof: &Secret, resource: &str) -> Result<Request, Error> {
    let (tenant, client) = (principal.tenant_id.clone(), principal.client_id.clone());
    let scope = format!("{}/.default", resource.strip_suffix('/').unwrap_or(resource));
    match principal.proof {
        Proof::Secret(_) => {
            sdk::request(&scope, |client_options| {
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(&tenant, client, proof.expose().to_owned().into(), Some(options))
            })
            .await
        }
        Proof::Certificate(_) | Proof::Federated(_) => {
            sdk::request(&scope, |client_options| {
                let options = ClientAssertionCredentialOptions { client_options };
                ClientAssertionCredential::new(tenant, client, proof.clone(), Some(options))
            })
            .await
        }
    }
}

#[async_trait::async_trait]
impl ClientAssertion for Secret {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        Ok(self.expose().into())
    }
}

fn refusal(reply: &Reply, proof: &str) -> LoginError {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Body {
        error: String,
        error_description: Option<String>,
        error_codes: Vec<u32>,
    }
    let Body { error, error_description, error_codes } = reply.json().unwrap_or_default();
    let description = error_description.unwrap_or(error);
    // The rest is ids and a time, which would make each failure's message differ from the last.
    let description = description.split("Trace ID:").next().unwrap_or_default();
    let in_text = || description.strip_prefix("AADSTS")?.split(':').next()?.parse().ok();
    let encoded = String::from_iter(url::form_urlencoded::byte_serialize(proof.as_bytes()));
    LoginError {
        code: error_codes.first().copied().or_else(in_text),
        error: reply.error(quote(description, &[proof, &encoded])),
    }
}
