//! The forms in which a token is handed over.

use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::Token;
use crate::remote::Origin;
use crate::remote::openstack::Cloud;
use crate::text::shell_word;
use crate::token::config::Format;

/// The content of `token.json`, from which every other format follows. Not `Debug`: it holds the token.
#[derive(Serialize, Deserialize)]
pub struct Published {
    token: String,
    pub expires_at: Timestamp,
    #[serde(flatten)]
    issuer: Issuer,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "issuer", rename_all = "lowercase")]
enum Issuer {
    Azure { resource: String },
    Keystone(OpenStack),
}

#[derive(Serialize, Deserialize)]
struct OpenStack {
    auth_url: String,
    project_id: Option<String>,
    region: Option<String>,
    storage_url: Option<String>,
    network_url: Option<String>,
    cacert: Option<String>,
    verify: bool,
}

impl Published {
    pub(super) fn new(token: &Token) -> Self {
        let issuer = match &token.origin {
            Origin::Imds { resource, .. } | Origin::Entra { resource, .. } => {
                Issuer::Azure { resource: resource.clone() }
            }
            Origin::Keystone(cloud) => Issuer::Keystone(OpenStack::new(cloud)),
        };
        Self { token: token.secret.expose_secret().into(), expires_at: token.expires_at, issuer }
    }

    pub fn variables(&self) -> Vec<(&'static str, &str)> {
        match &self.issuer {
            Issuer::Azure { .. } => vec![("AZURE_ACCESS_TOKEN", &self.token)],
            Issuer::Keystone(cloud) => {
                let storage_url = cloud.storage_url.as_deref().map(|url| ("OS_STORAGE_URL", url));
                [("OS_AUTH_TOKEN", self.token.as_str())].into_iter().chain(storage_url).collect()
            }
        }
    }

    /// What client-go wants from the `exec` command of a kubeconfig that names `api_version`.
    pub fn exec_credential(&self, api_version: Option<&str>) -> String {
        let credential = serde_json::json!({
            "apiVersion": api_version.unwrap_or("client.authentication.k8s.io/v1"),
            "kind": "ExecCredential",
            "status": {"token": self.token, "expirationTimestamp": format!("{:.0}", self.expires_at)},
        });
        format!("{credential:#}\n")
    }

    /// `None` for a format that this issuer's tokens do not have.
    pub fn render(&self, name: &str, format: Format) -> Option<String> {
        let token = &self.token;
        Some(match (format, &self.issuer) {
            (Format::Token, _) => token.clone(),
            (Format::Json, _) => serde_json::to_string_pretty(self).ok()? + "\n",
            (Format::Header, Issuer::Azure { .. }) => format!("Authorization: Bearer {token}\n"),
            (Format::Header, Issuer::Keystone(_)) => format!("X-Auth-Token: {token}\n"),
            (Format::Env, _) => self
                .variables()
                .iter()
                .map(|(name, value)| format!("{name}={}\n", shell_word(value)))
                .collect(),
            (Format::ExecCredential, _) => self.exec_credential(None),
            (Format::CloudsYaml, Issuer::Keystone(cloud)) => cloud.clouds_yaml(name, token),
            (Format::CloudsYaml, Issuer::Azure { .. }) => return None,
        })
    }
}

impl OpenStack {
    fn new(cloud: &Cloud) -> Self {
        // A control character in a catalog's URL would become a line of its own in `env`.
        let url = |service| {
            cloud.endpoint(service).ok().filter(|url| !url.contains(char::is_control)).map(String::from)
        };
        Self {
            auth_url: cloud.auth_url.clone(),
            project_id: cloud.project_id.clone(),
            region: cloud.region.clone(),
            storage_url: url("object-store"),
            network_url: url("network"),
            cacert: cloud.tls.ca.as_ref().map(|path| path.display().to_string()),
            verify: !cloud.tls.insecure,
        }
    }

    /// `admin_token` uses the token as it is; `v3token` would exchange it, which Keystone refuses
    /// for trusts and application credentials.
    fn clouds_yaml(&self, name: &str, token: &str) -> String {
        // A JSON string is a YAML string.
        let quoted = |text: &str| serde_json::Value::from(text);
        let endpoint = self.storage_url.as_ref().unwrap_or(&self.auth_url);
        let mut yaml = format!(
            "clouds:\n  {}:\n    auth_type: admin_token\n    auth:\n      token: {}\n      endpoint: {}\n    verify: {}\n",
            quoted(name),
            quoted(token),
            quoted(endpoint),
            self.verify,
        );
        let optional = [
            ("region_name", &self.region),
            ("cacert", &self.cacert),
            ("object_store_endpoint_override", &self.storage_url),
            ("network_endpoint_override", &self.network_url),
        ];
        yaml.extend(
            optional
                .iter()
                .filter_map(|(key, value)| Some(format!("    {key}: {}\n", quoted(value.as_ref()?)))),
        );
        yaml
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_stays_text_in_every_format() {
        let (token, url) = ("a'$(b)\"\\`c`#", "http://s/v1/$HOME x");
        let cloud = Cloud { endpoints: [("object-store".into(), Ok(url.into()))].into(), ..Cloud::default() };
        let published = Published {
            token: token.into(),
            expires_at: Timestamp::UNIX_EPOCH,
            issuer: Issuer::Keystone(OpenStack::new(&cloud)),
        };
        let render = |format| published.render("007", format).unwrap();

        let script = render(Format::Env) + r#"printf '%s|%s' "$OS_AUTH_TOKEN" "$OS_STORAGE_URL""#;
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(output.stdout, format!("{token}|{url}").as_bytes());

        let yaml: serde_json::Value = serde_saphyr::from_str(&render(Format::CloudsYaml)).unwrap();
        assert_eq!(yaml["clouds"]["007"]["auth"], serde_json::json!({"token": token, "endpoint": url}));

        let again: Published = serde_json::from_str(&render(Format::Json)).unwrap();
        assert_eq!(again.variables(), published.variables());
    }
}
