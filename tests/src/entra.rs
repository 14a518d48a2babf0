//! A simulator of Entra ID's client-credentials login and of one Microsoft Graph call, written from
//! Microsoft's documentation. It checks the signature and the claims of each assertion.
//!
//! Its tokens are signed JWTs that Azurite accepts, and the API server too.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::certs::Certificate;
use crate::jwt::{self, RsaCertificate};
use crate::server::{Request, Response, Server};

pub const TENANT: &str = "72f988bf-0000-4000-8000-00000000000a";
pub const CLIENT: &str = "c11e0700-0000-4000-8000-00000000000b";
pub const SECRET: &str = "abc8Q~s3cret+with/odd=&signs";
pub const ISSUER: &str = "https://sts.windows.net/tenant/";

const EXCHANGE_AUDIENCE: &str = "api://AzureADTokenExchange";
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// The one application, and how the service behaves. A test may change it at any time.
#[derive(Default)]
pub struct Behaviour {
    /// Of new tokens, in seconds.
    pub lifetime: i64,
    /// Each with its end, in seconds since 1970.
    pub secrets: BTreeMap<String, i64>,
    pub certificates: Vec<RsaCertificate>,
    /// The subject that a federated token must have, and the key that must have signed it.
    pub federation: Option<(String, RsaCertificate)>,
    pub may_read_graph: bool,
    /// The secrets belong to the service principal, and the application has none.
    pub has_secrets_on_principal: bool,
    /// The answer to every request.
    pub fault: Option<Response>,
}

pub struct Entra {
    pub server: Server,
    /// The CA that signed its TLS certificate, in PEM.
    pub ca: String,
    behaviour: Arc<Mutex<Behaviour>>,
}

pub fn now() -> i64 {
    Timestamp::now().as_second()
}

impl Entra {
    /// The application has the secret [`SECRET`], which lasts a year.
    pub fn start(lifetime: i64) -> Self {
        Self::start_on("127.0.0.1", lifetime)
    }

    pub fn start_on(address: &str, lifetime: i64) -> Self {
        let secrets = [(SECRET.into(), now() + 365 * 86400)].into();
        let behaviour = Arc::new(Mutex::new(Behaviour { lifetime, secrets, ..Behaviour::default() }));
        let (ca, key, shared) =
            (Certificate::authority("entra-ca", 2), RsaCertificate::new(2), behaviour.clone());
        let answer = move |request: &Request| shared.lock().unwrap().answer(request, &key);
        let server =
            Server::start_on(&format!("{address}:0"), Some(ca.issue(&[address], 2).server_config()), answer);
        Self { server, ca: ca.pem, behaviour }
    }

    pub fn change(&self, change: impl FnOnce(&mut Behaviour)) {
        change(&mut self.behaviour.lock().unwrap());
    }

    /// The requests for a token, good or bad.
    pub fn logins(&self) -> Vec<Request> {
        self.server.requests().into_iter().filter(|request| request.method == "POST").collect()
    }
}

/// A federated token, as a cluster issues it to a service account.
pub fn federated_token(subject: &str, key: &RsaCertificate, life: i64) -> String {
    key.sign(&json!({"iss": "https://cluster.test", "sub": subject, "aud": [EXCHANGE_AUDIENCE], "exp": now() + life}))
}

pub fn form(request: &Request) -> BTreeMap<String, String> {
    url::form_urlencoded::parse(&request.body).into_owned().collect()
}

/// A refusal, in the form that Entra ID gives it.
pub fn refusal(code: u32, words: &str) -> Response {
    let (status, error) = match code {
        7000215 | 7000222 | 700024 | 700027 => (401, "invalid_client"),
        700016 => (400, "unauthorized_client"),
        _ => (400, "invalid_request"),
    };
    let description =
        format!("AADSTS{code}: {words}\r\nTrace ID: {}\r\nTimestamp: {}", fastrand::u64(..), now());
    Response::new(status, json!({"error": error, "error_description": description, "error_codes": [code]}))
}

fn require(holds: bool, code: u32) -> Result<(), u32> {
    holds.then_some(()).ok_or(code)
}

impl Behaviour {
    fn answer(&self, request: &Request, key: &RsaCertificate) -> Response {
        if let Some(fault) = &self.fault {
            return fault.clone();
        }
        let base = request.url.origin().ascii_serialization();
        let (tenant, rest) = request.url.path()[1..].split_once('/').unwrap_or_default();
        let body = match (&*request.method, tenant, rest) {
            ("GET", "v1.0", _) => return self.graph(request, key),
            (_, tenant, _) if tenant != TENANT && tenant != "adfs" => Err(90002),
            ("GET", _, "v2.0/.well-known/openid-configuration") => Ok(json!({
                "issuer": ISSUER,
                "token_endpoint": format!("{base}/{tenant}/oauth2/v2.0/token"),
                "authorization_endpoint": format!("{base}/{tenant}/oauth2/v2.0/authorize"),
                "jwks_uri": format!("{base}/{tenant}/discovery/v2.0/keys"),
            })),
            ("GET", _, "discovery/v2.0/keys") => Ok(json!({"keys": [key.jwk()]})),
            ("POST", TENANT, "oauth2/v2.0/token") | ("POST", "adfs", "oauth2/token") => {
                self.login(request, key)
            }
            _ => return Response::new(404, ""),
        };
        body.map_or_else(|code| refusal(code, "The request is refused."), |body| Response::new(200, body))
    }

    fn login(&self, request: &Request, key: &RsaCertificate) -> Result<Value, u32> {
        let form = form(request);
        let field = |name: &str| form.get(name).map(String::as_str).ok_or(900144_u32);
        require(
            request
                .header("content-type")
                .is_some_and(|kind| kind.starts_with("application/x-www-form-urlencoded")),
            900144,
        )?;
        require(field("grant_type")? == "client_credentials", 70003)?;
        require(field("client_id")? == CLIENT, 700016)?;
        match field("client_secret") {
            Ok(secret) => require(*self.secrets.get(secret).ok_or(7000215_u32)? > now(), 7000222)?,
            Err(_) => {
                require(field("client_assertion_type")? == ASSERTION_TYPE, 7000216)?;
                self.check_assertion(
                    field("client_assertion")?,
                    request.url.as_str().split('?').next().unwrap(),
                )?;
            }
        }
        let resource = field("scope")?.strip_suffix("/.default").ok_or(1002012_u32)?;
        let claims = json!({
            "aud": resource, "iss": ISSUER, "appid": CLIENT, "sub": CLIENT, "uti": fastrand::u64(..).to_string(),
            "iat": now(), "nbf": now(), "exp": now() + self.lifetime,
        });
        // Like the real one, it states a second less than the token has.
        Ok(
            json!({"token_type": "Bearer", "expires_in": self.lifetime - 1, "access_token": key.sign(&claims)}),
        )
    }

    fn check_assertion(&self, assertion: &str, endpoint: &str) -> Result<(), u32> {
        let (header, claims) = jwt::read(assertion).ok_or(50027_u32)?;
        let time = |name: &str| claims[name].as_f64().map(|time| time as i64);
        if claims["iss"] == CLIENT {
            let is_named = |certificate: &&RsaCertificate| {
                let named = header["x5t"]
                    .as_str()
                    .map(|text| BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')));
                named == Some(Ok(certificate.sha1()))
            };
            let certificate = self.certificates.iter().find(is_named).ok_or(700027_u32)?;
            require(certificate.has_signed(assertion) && certificate.not_after() > now(), 700027)?;
            require(
                claims["sub"] == CLIENT && claims["aud"] == endpoint && claims["jti"].is_string(),
                700023,
            )?;
        } else {
            let (_, key) = self
                .federation
                .as_ref()
                .filter(|(subject, _)| claims["sub"] == **subject)
                .ok_or(700213_u32)?;
            require(key.has_signed(assertion), 700027)?;
            require(claims["aud"][0] == EXCHANGE_AUDIENCE, 700212)?;
        }
        require(time("exp") > Some(now()) && time("nbf") <= Some(now() + 300), 700024)
    }

    fn graph(&self, request: &Request, key: &RsaCertificate) -> Response {
        let token = request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let audience =
            token.filter(|token| key.has_signed(token)).map(|token| jwt::claims(token)["aud"].clone());
        if audience != Some(request.url.origin().ascii_serialization().into()) {
            return Response::new(401, json!({"error": {"code": "InvalidAuthenticationToken"}}));
        }
        let is = |collection| request.url.path() == format!("/v1.0/{collection}(appId='{CLIENT}')");
        if !self.may_read_graph || !is("applications") && !is("servicePrincipals") {
            return Response::new(403, json!({"error": {"code": "Authorization_RequestDenied"}}));
        }
        let has_secrets = is("servicePrincipals") == self.has_secrets_on_principal;
        let listed = self.secrets.iter().filter(|_| has_secrets).map(|(secret, end)| {
            json!({"hint": secret[..3], "secretText": null, "endDateTime": Timestamp::from_second(*end).unwrap()})
        });
        Response::new(200, json!({"passwordCredentials": Vec::from_iter(listed)}))
    }
}
