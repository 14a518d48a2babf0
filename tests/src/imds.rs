//! A simulator of Azure's instance metadata service, written from Microsoft's documentation.
//!
//! Its tokens are unsigned JWTs that Azurite accepts.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::server::{Request, Response, Server};

/// How the simulator behaves. A test may change it at any time.
#[derive(Default)]
pub struct Behaviour {
    /// Of new tokens, in seconds.
    pub lifetime: i64,
    /// A cached token is served until it has only this many seconds left. With 0, until it expires.
    pub renew_before: i64,
    /// How many seconds the service's clock is ahead of the host's.
    pub skew: i64,
    /// The answer to every request, in place of a token.
    pub fault: Option<Response>,
}

#[derive(Default)]
struct State {
    behaviour: Behaviour,
    /// By resource and identity: the token, when it was issued, and when it expires.
    cache: HashMap<String, (String, i64, i64)>,
}

pub struct Imds {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

impl Imds {
    /// Gives no new token until the old one has expired, which is all that Azure promises.
    pub fn caching(lifetime: i64) -> Self {
        Self::start(Behaviour { lifetime, ..Behaviour::default() })
    }

    /// Gives a new token for each request.
    pub fn fresh(lifetime: i64) -> Self {
        Self::start(Behaviour { lifetime, renew_before: i64::MAX, ..Behaviour::default() })
    }

    pub fn start(behaviour: Behaviour) -> Self {
        Self::start_on("127.0.0.1:0", behaviour)
    }

    pub fn start_on(address: &str, behaviour: Behaviour) -> Self {
        let state = Arc::new(Mutex::new(State { behaviour, ..State::default() }));
        let shared = state.clone();
        let answer = move |request: &Request| shared.lock().unwrap().answer(request);
        Self { server: Server::start_on(address, None, answer), state }
    }

    pub fn change(&self, change: impl FnOnce(&mut Behaviour)) {
        change(&mut self.state.lock().unwrap().behaviour);
    }

    pub fn set_fault(&self, fault: Option<Response>) {
        self.change(|behaviour| behaviour.fault = fault);
    }

    /// A `[token.NAME]` section for Azure Storage. More keys may follow it.
    pub fn section(&self, name: &str) -> String {
        self.section_for(name, "https://storage.azure.com/")
    }

    pub fn section_for(&self, name: &str, resource: &str) -> String {
        format!(
            "[token.{name}]\nissuer = 'azure'\nresource = '{resource}'\nimds_url = '{}'\n",
            self.server.url
        )
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Response {
        let Behaviour { lifetime, renew_before, skew, ref fault } = self.behaviour;
        if let Some(fault) = fault {
            return fault.clone();
        }
        let well_formed = request.url.path() == "/metadata/identity/oauth2/token"
            && request.header("metadata") == Some("true")
            && request.query("api-version").is_some_and(|version| version.as_str() >= "2018-02-01");
        let Some(resource) = request.query("resource").filter(|_| well_formed) else {
            return error(400, "Required metadata header or query variable not specified");
        };
        let identity = ["client_id", "object_id", "msi_res_id"].iter().find_map(|key| request.query(key));
        let (key, now) = (format!("{resource} {identity:?}"), Timestamp::now().as_second() + skew);
        self.cache.retain(|_, (_, _, expires)| *expires - now > renew_before);
        let mint = || (jwt(&resource, identity.as_deref(), now, now + lifetime), now, now + lifetime);
        let (token, issued, expires) = self.cache.entry(key).or_insert_with(mint);
        let body = json!({
            "access_token": token,
            "expires_on": expires.to_string(),
            // It counts from issue, so a cached token looks too fresh.
            "expires_in": (*expires - *issued).to_string(),
            "not_before": issued.to_string(),
            "resource": resource,
            "token_type": "Bearer",
        });
        let date = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(now.cast_unsigned()));
        Response::new(200, body).with_header("Date", date)
    }
}

/// A refusal, worded as IMDS words it.
pub fn error(status: u16, description: &str) -> Response {
    Response::new(status, json!({"error": "invalid_request", "error_description": description}))
}

pub fn jwt(audience: &str, identity: Option<&str>, issued: i64, expires: i64) -> String {
    let claims = json!({
        "aud": audience, "iss": "https://sts.windows.net/tenant/", "appid": identity,
        "iat": issued, "nbf": issued, "exp": expires, "uti": fastrand::u64(..),
    });
    let part = |value: Value| BASE64_URL_SAFE_NO_PAD.encode(value.to_string());
    format!("{}.{}.c2lnbmF0dXJl", part(json!({"typ": "JWT", "alg": "RS256"})), part(claims))
}

/// The claims of one of our tokens; `None` if it is not whole.
pub fn claims(token: &str) -> Option<Value> {
    let (_, claims) = token.strip_suffix(".c2lnbmF0dXJl")?.split_once('.')?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
}
