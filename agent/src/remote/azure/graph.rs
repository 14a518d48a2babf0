//! Asks Microsoft Graph when a client secret ends, which no token tells.

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use reqwest::Method;
use reqwest::header::AUTHORIZATION;
use serde::Deserialize;
use url::Url;

use super::credentials::Principal;
use super::entra;
use crate::remote::Secret;
use crate::remote::http::{Limit, secret_header};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Owner {
    password_credentials: Vec<Password>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Password {
    /// The secret's first three characters. Old secrets have none.
    hint: Option<String>,
    end_date_time: Option<Timestamp>,
}

pub async fn secret_end(
    principal: &Principal,
    secret: &Secret,
    graph_url: &Url,
) -> anyhow::Result<Timestamp> {
    let token = entra::login(principal, graph_url.as_str()).await.map_err(|failed| failed.error)?;
    let (mut listed, mut failure, mut now) = (Vec::new(), None, Timestamp::now());
    // A secret belongs to the application, or to its service principal in this tenant.
    for collection in ["applications", "servicePrincipals"] {
        let path = format!("/v1.0/{collection}(appId='{}')?$select=passwordCredentials", principal.client_id);
        let url = graph_url.join(&path)?;
        let client = principal.client("Microsoft Graph", &url).await?;
        let request =
            client.request(Method::GET, url).header(AUTHORIZATION, secret_header("Bearer ", &token.secret)?);
        let reply = client.fetch(request, Limit::TOKEN).await?;
        now = reply.date().unwrap_or(now);
        match reply.status {
            200 => listed.extend(reply.json::<Owner>()?.password_credentials),
            // The application is registered in another tenant.
            404 => {}
            status @ (401 | 403) => {
                failure = Some(anyhow!(
                    "Microsoft Graph answers {status}; grant the application Application.Read.All"
                ));
            }
            _ => bail!(reply.error(String::new())),
        }
        if first_end(&listed, now, |hint| is_hint_of(secret.expose(), hint)).is_some() {
            break;
        }
    }
    end_of(secret.expose(), &listed, now)
        .ok_or_else(|| failure.unwrap_or_else(|| anyhow!("Microsoft Graph does not list this secret")))
}

/// The secret has just worked, so it is none of those that have ended. Of several that it may be, the first
/// to end counts.
fn end_of(secret: &str, listed: &[Password], now: Timestamp) -> Option<Timestamp> {
    first_end(listed, now, |hint| is_hint_of(secret, hint)).or_else(|| first_end(listed, now, str::is_empty))
}

fn first_end(listed: &[Password], now: Timestamp, is_match: impl Fn(&str) -> bool) -> Option<Timestamp> {
    let matching = listed.iter().filter(|password| is_match(password.hint.as_deref().unwrap_or_default()));
    matching.filter_map(|password| password.end_date_time).filter(|end| *end > now).min()
}

fn is_hint_of(secret: &str, hint: &str) -> bool {
    !hint.is_empty() && secret.starts_with(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_by_its_hint_and_else_among_those_without_one() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let listed = [(Some("abc"), 5), (Some("abc"), 40), (Some("abc"), 30), (Some("xyz"), 20), (None, 15)]
            .map(|(hint, end)| Password { hint: hint.map(String::from), end_date_time: Some(at(end)) });
        assert_eq!(end_of("abc8Q~", &listed, at(10)), Some(at(30)));
        assert_eq!(end_of("other", &listed, at(10)), Some(at(15)));
        assert_eq!(end_of("other", &listed, at(16)), None);
    }
}
