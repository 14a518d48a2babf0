//! Asks Microsoft Graph when a client secret ends, which no token tells.

use anyhow::{Context, bail};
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
struct Application {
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
    let url = graph_url
        .join(&format!("/v1.0/applications(appId='{}')?$select=passwordCredentials", principal.client_id))?;
    let client = principal.client("Microsoft Graph", &url).await?;
    let request =
        client.request(Method::GET, url).header(AUTHORIZATION, secret_header("Bearer ", &token.secret)?);
    let reply = client.fetch(request, Limit::TOKEN).await?;
    match reply.status {
        200 => {}
        401 | 403 => {
            bail!("Microsoft Graph answers {}; grant the application Application.Read.All", reply.status)
        }
        _ => bail!(reply.error(String::new())),
    }
    let Application { password_credentials } = reply.json()?;
    let now = reply.date().unwrap_or_else(Timestamp::now);
    end_of(secret.expose(), &password_credentials, now).context("Microsoft Graph does not list this secret")
}

/// The secret has just worked, so it is none of those that have ended. Of several that it may be, the first
/// to end counts.
fn end_of(secret: &str, listed: &[Password], now: Timestamp) -> Option<Timestamp> {
    let first_end = |is_match: &dyn Fn(Option<&str>) -> bool| {
        let matching = listed
            .iter()
            .filter(|password| is_match(password.hint.as_deref().filter(|hint| !hint.is_empty())));
        matching.filter_map(|password| password.end_date_time).filter(|end| *end > now).min()
    };
    first_end(&|hint| hint.is_some_and(|hint| secret.starts_with(hint)))
        .or_else(|| first_end(&|hint| hint.is_none()))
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
