//! The identity endpoint, from which Azure's SDKs take a token as they would on App Service.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use hyper::header::{CACHE_CONTROL, HeaderValue, RETRY_AFTER};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use jiff::Timestamp;
use ring::digest::{Digest, SHA256, digest};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::{Handle, Tokens};
use crate::config::{self, IdentityEndpoint, SecretFile};
use crate::duration::{HOUR, SECOND};
use crate::health::{Fault, Reason, Troubles};
use crate::host::changes::Changes;
use crate::host::clock::Uptime;
use crate::host::http_server::{self, Response};
use crate::host::unblock;
use crate::input;
use crate::remote::Origin;
use crate::remote::azure::cloud::same_resource;
use crate::remote::azure::credentials::Source;
use crate::remote::azure::imds::Identity;
use crate::token::config::{Azure, Issuer};

/// The part of the config that the endpoint goes by.
#[derive(Clone, PartialEq)]
pub struct Settings {
    endpoint: IdentityEndpoint,
    offered: Vec<(String, Azure)>,
}

impl Settings {
    pub fn of<'a>(
        config: &config::Settings,
        tokens: impl Iterator<Item = (&'a str, &'a super::config::Token)>,
    ) -> Option<Self> {
        let offered = tokens.filter_map(|(name, token)| match &token.issuer {
            Issuer::Azure(azure) => Some((name.to_owned(), Azure::clone(azure))),
            Issuer::Keystone(_) => None,
        });
        Some(Self { endpoint: config.identity_endpoint.clone()?, offered: offered.collect() })
    }
}

struct Endpoint {
    /// Digests are compared, so that not even the secret's length shows in the timing.
    secret: RefCell<Option<Digest>>,
    offered: Vec<(Azure, Handle)>,
}

pub async fn run(settings: Settings, tokens: &Tokens, changes: &Changes, troubles: &Troubles) {
    let offered = settings.offered.into_iter().map(|(name, azure)| (azure, tokens.handle(&name))).collect();
    let endpoint = Rc::new(Endpoint { secret: RefCell::default(), offered });
    let IdentityEndpoint { listen, secret_file: SecretFile(secret_file) } = settings.endpoint;
    let (edits, trouble) = (changes.watch(vec![secret_file.clone()]), troubles.entry("identity secret"));
    let load_secret = async || {
        let path = secret_file.clone();
        let read = unblock(move || read_secret(&path)).await;
        trouble.set(read.as_ref().err().cloned());
        // A file that is being replaced must not lock the clients out.
        if let Ok(secret) = read {
            endpoint.secret.replace(Some(secret));
        }
    };
    load_secret().await;
    let follow_secret = async {
        loop {
            let _ = tokio::time::timeout(30 * SECOND, edits.changed()).await;
            load_secret().await;
        }
    };
    let answering = endpoint.clone();
    let serve = http_server::serve(listen.0, troubles.entry("identity endpoint"), move |request| {
        answering.answer(request)
    });
    tokio::join!(follow_secret, serve);
}

pub fn read_secret(path: &Path) -> Result<Digest, Fault> {
    let unusable = |why: String| {
        let hint = "Write a random secret there, with `openssl rand -hex 32`, that only root can read";
        Fault::new(
            Reason::ServeFailed,
            format!("the identity endpoint's secret_file is unusable: {why}"),
            hint,
        )
    };
    match input::read_secret(path) {
        Ok(text) if text.expose().trim().is_empty() => Err(unusable(format!("{} is empty", path.display()))),
        Ok(text) => Ok(digest(&SHA256, text.expose().trim().as_bytes())),
        Err(error) if error.is_absent() => Err(unusable(error.to_string()).may_yet_arrive()),
        Err(error) => Err(unusable(error.to_string())),
    }
}

impl Endpoint {
    fn answer(&self, request: &Parts) -> Response {
        let (status, body) = match self.token_for(request) {
            Ok(body) => (StatusCode::OK, body),
            Err((status, why)) => (
                status,
                json!({"error": status.canonical_reason(), "error_description": why, "message": why}),
            ),
        };
        let mut response = http_server::response(status, "application/json", body.to_string());
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }

    fn token_for(&self, request: &Parts) -> Result<Value, (StatusCode, String)> {
        let secret = self.secret.borrow().ok_or_else(unavailable)?;
        let shown = ["x-identity-header", "secret"].iter().find_map(|name| request.headers.get(*name));
        if !shown
            .is_some_and(|shown| digest(&SHA256, shown.as_bytes()).as_ref().ct_eq(secret.as_ref()).into())
        {
            return Err((
                StatusCode::UNAUTHORIZED,
                "the X-IDENTITY-HEADER or secret header is missing or wrong".into(),
            ));
        }
        if request.method != Method::GET {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "only GET is served".into()));
        }

        let query = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let (mut resource, mut identities) = (String::new(), Vec::new());
        for (key, value) in query.filter(|(_, value)| !value.is_empty()) {
            match &*key {
                "resource" => resource = value.into(),
                "client_id" | "clientid" => identities.push(Identity::ClientId(value.into())),
                "principal_id" | "object_id" => identities.push(Identity::ObjectId(value.into())),
                "mi_res_id" | "msi_res_id" => identities.push(Identity::ResourceId(value.into())),
                _ => {}
            }
        }
        let live = self.choose(&resource, &identities)?.into_iter().filter_map(Handle::current);
        let token = live.max_by_key(|token| token.deadline).ok_or_else(unavailable)?;
        // SDKs keep a token until its stated expiry, even after a 401, so this brings them back.
        let left = (token.deadline - Uptime::now()).min(HOUR);
        if left < SECOND {
            return Err(unavailable());
        }
        Ok(json!({
            "access_token": token.secret.expose_secret(),
            "expires_on": (Timestamp::now() + left).as_second().to_string(),
            "expires_in": left.as_secs().to_string(),
            "resource": resource,
            "token_type": "Bearer",
        }))
    }

    /// The sections that a request may mean. They all have one identity.
    fn choose(&self, resource: &str, asked: &[Identity]) -> Result<Vec<&Handle>, (StatusCode, String)> {
        let offered = self.offered.iter().filter(|(azure, _)| same_resource(&azure.resource, resource));
        let offered: Vec<_> =
            offered.map(|(azure, handle)| (azure, identity_of(azure, handle), handle)).collect();
        let wanted = if asked.is_empty() { &[Identity::System] } else { asked };
        let is_wanted = |own: &Identity| wanted.iter().all(|wanted| wanted.is_same(own));
        let mut found: Vec<_> =
            offered.iter().filter(|(_, own, _)| own.as_ref().is_some_and(is_wanted)).collect();
        if found.is_empty() && asked.is_empty() {
            // The cluster's own credentials stand in for the system-assigned identity.
            found.extend(offered.iter().filter(|(azure, ..)| !matches!(azure.source, Source::Managed(_))));
        }
        if found.is_empty() && asked.is_empty() && self.has_one_identity() {
            // IMDS does the same on a VM whose only identity is user-assigned.
            found.extend(&offered);
        }
        let bad = |why| Err((StatusCode::BAD_REQUEST, why));
        let known: Vec<_> = found.iter().filter_map(|(_, own, _)| own.as_ref()).collect();
        if known.iter().any(|own| !own.is_same(known[0])) {
            return bad(format!(
                "hostkeel has tokens of several identities for the resource {resource:?}; name one with client_id"
            ));
        }
        if found.is_empty() && offered.iter().all(|(_, own, _)| own.is_some()) {
            let who = Vec::from_iter(wanted.iter().map(Identity::to_string)).join(" and ");
            return bad(format!("hostkeel's config has no [token] for the resource {resource:?} and {who}"));
        }
        Ok(found.into_iter().map(|(.., handle)| *handle).collect())
    }

    fn has_one_identity(&self) -> bool {
        let all =
            Vec::from_iter(self.offered.iter().filter_map(|(azure, handle)| identity_of(azure, handle)));
        all.iter().all(|identity| identity.is_same(&all[0]))
    }
}

fn unavailable() -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, "hostkeel has no token to give; see `hostkeel status`".into())
}

/// `None` while azure.json has not led to a token.
fn identity_of(azure: &Azure, handle: &Handle) -> Option<Identity> {
    match &azure.source {
        Source::Managed(identity) => Some(identity.clone()),
        Source::Keys { client_id, .. } => Some(Identity::ClientId(client_id.clone())),
        Source::CloudConfig(_) => match &handle.newest()?.origin {
            Origin::Imds { identity, .. } => Some(identity.clone()),
            Origin::Entra { client_id, .. } => Some(Identity::ClientId(client_id.clone())),
            Origin::Keystone(_) => None,
        },
    }
}
