//! An osauth session over a token that we hold, within the bounds of [`http`].

use async_trait::async_trait;
use osauth::services::ServiceType;
use osauth::{AuthType, EndpointFilters};
use reqwest::header::{ACCEPT, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::Cloud;
use crate::remote::http::{Download, Limit, Reply};
use crate::remote::{Error, http, quote};

#[derive(Clone, Copy)]
pub struct Service {
    name: &'static str,
    catalog_type: &'static str,
    /// The last step of the API's root, which a catalog may leave out.
    version: Option<&'static str>,
    /// For its largest reply, which is a page of a listing.
    limit: Limit,
}

pub const NEUTRON: Service =
    Service { name: "Neutron", catalog_type: "network", version: Some("v2.0"), limit: Limit::mib(4) };
pub const SWIFT: Service =
    Service { name: "Swift", catalog_type: "object-store", version: None, limit: Limit::mib(4) };

impl Service {
    fn unusable(self, error: &(dyn std::error::Error + 'static)) -> Error {
        Error::Failed(format!("cannot call {}: {}", self.name, http::root_cause(error)))
    }

    fn root(self, cloud: &Cloud) -> Result<Url, Error> {
        let endpoint = cloud.endpoint(self.catalog_type)?.trim_end_matches('/');
        let root = match self.version {
            Some(version) if !endpoint.ends_with(version) => Url::parse(&format!("{endpoint}/{version}")),
            _ => Url::parse(endpoint),
        };
        root.ok()
            .filter(|root| matches!(root.scheme(), "http" | "https"))
            .ok_or_else(|| Error::Catalog(format!("Keystone's catalog has no HTTP URL for {}", self.name)))
    }
}

impl ServiceType for Service {
    fn catalog_type(&self) -> &'static str {
        self.catalog_type
    }

    /// Each of our services has one version. osauth's discovery would read a reply of any size, and
    /// then send the token to whichever host that reply names.
    fn version_discovery_supported(&self) -> bool {
        false
    }
}

#[derive(Debug)]
struct HeldToken {
    header: HeaderValue,
    root: Url,
}

#[async_trait]
impl AuthType for HeldToken {
    async fn authenticate(
        &self,
        _: &Client,
        request: RequestBuilder,
    ) -> Result<RequestBuilder, osauth::Error> {
        Ok(request.header("x-auth-token", self.header.clone()))
    }

    async fn get_endpoint(&self, _: &Client, _: &str, _: &EndpointFilters) -> Result<Url, osauth::Error> {
        Ok(self.root.clone())
    }

    /// The token's task logs in, on its own schedule.
    async fn refresh(&self, _: &Client) -> Result<(), osauth::Error> {
        Ok(())
    }
}

/// Calls to one service with one token. A `path` is a list of unescaped steps below the API's root.
pub struct Session {
    inner: osauth::Session,
    client: http::Client,
    service: Service,
    secret: SecretString,
}

impl Session {
    /// Reads the files of `cloud.tls`, and sends nothing.
    pub async fn new(service: Service, secret: &SecretString, cloud: &Cloud) -> Result<Self, Error> {
        let token = HeldToken { header: http::secret_header("", secret)?, root: service.root(cloud)? };
        let client = http::Client::new(service.name, &cloud.tls).await?;
        let inner = osauth::Session::new_with_client(client.inner.clone(), token).await;
        let inner = inner.map_err(|error| service.unusable(&error))?;
        Ok(Self { inner, client, service, secret: secret.clone() })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> Result<T, Error> {
        self.send(Method::GET, path, query, None).await?.json()
    }

    pub async fn put<T: DeserializeOwned>(&self, path: &[&str], body: &Value) -> Result<T, Error> {
        self.send(Method::PUT, path, &[], Some(body)).await?.json()
    }

    /// Only a success is `Ok`.
    pub(super) async fn send(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Reply, Error> {
        let reply =
            self.client.fetch(self.request(method, path, query, body).await?, self.service.limit).await?;
        self.require_success(&reply).map(|()| reply)
    }

    /// For a body that is too large to hold.
    pub(super) async fn open(&self, path: &[&str], length: Option<usize>) -> Result<Download, Error> {
        let request = self.request(Method::GET, path, &[], None).await?;
        let download = self.client.open(http::up_to(request, length)).await?;
        self.require_success(&download.head).map(|()| download)
    }

    /// osauth's own `send` drops an error's cause, such as a certificate that is not trusted. So we send it.
    async fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<RequestBuilder, Error> {
        let unusable = |error: osauth::Error| self.service.unusable(&error);
        let url = self.inner.get_endpoint(self.service, path).await.map_err(unusable)?;
        let mut request = self.client.request(method, url).query(query).header(ACCEPT, "application/json");
        if let Some(body) = body {
            request = request.json(body);
        }
        self.inner.auth_type().authenticate(&self.client.inner, request).await.map_err(unusable)
    }

    fn require_success(&self, reply: &Reply) -> Result<(), Error> {
        if reply.is_success() {
            return Ok(());
        }
        Err(reply.error(quote(&reason(&reply.body), &[self.secret.expose_secret()])))
    }
}

/// Neutron and Keystone's middleware word a refusal in JSON, and Swift in HTML.
fn reason(body: &[u8]) -> String {
    if let Ok(json) = serde_json::from_slice::<Value>(body) {
        let places = ["/NeutronError/message", "/NeutronError", "/error/message", "/message", "/Code"];
        return places.iter().find_map(|place| json.pointer(place)?.as_str()).unwrap_or_default().into();
    }
    let text = String::from_utf8_lossy(body);
    let between_tags = text.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    between_tags.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_comes_once_however_the_catalog_spells_the_url() {
        let root = |url: &str| {
            let cloud = Cloud { endpoints: [("network".into(), Ok(url.into()))].into(), ..Cloud::default() };
            NEUTRON.root(&cloud).map(String::from).ok()
        };
        for url in ["https://n/net", "https://n/net/", "https://n/net/v2.0", "https://n/net/v2.0/"] {
            assert_eq!(root(url).as_deref(), Some("https://n/net/v2.0"), "{url}");
        }
        assert_eq!(root("unix:/run/neutron"), None);
    }

    #[test]
    fn a_refusal_is_given_in_the_services_own_words() {
        for (body, words) in [
            (r#"{"NeutronError": {"type": "RouterNotFound", "message": "No router."}}"#, "No router."),
            (r#"{"error": {"code": 401, "message": "Log in."}}"#, "Log in."),
            ("<html><h1>Forbidden</h1><p>Access was denied.</p></html>", "Forbidden Access was denied."),
            ("Authentication required", "Authentication required"),
        ] {
            assert_eq!(quote(&reason(body.as_bytes()), &[]), words);
        }
    }
}
