//! Finds the key, the region and the endpoint, where AWS's own tools look for them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use nix::unistd::{User, geteuid};
use secrecy::SecretString;
use url::Url;

use crate::config::Tls;
use crate::input;
use crate::remote::Error;

/// What the config says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub endpoint: Option<Url>,
    pub region: Option<String>,
    pub credentials: Option<PathBuf>,
    pub profile: Option<String>,
    pub tls: Tls,
}

pub struct Account {
    pub key_id: String,
    pub secret: SecretString,
    pub session_token: Option<SecretString>,
    pub region: String,
    /// `None` for AWS itself.
    pub endpoint: Option<Url>,
}

/// By names in lower case, so that a file's keys and the variables are the same.
struct Values(BTreeMap<String, String>);

impl Settings {
    /// Reads a file, and so blocks.
    pub fn account(&self) -> Result<Account, Error> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.to_str()?.to_lowercase(), value.into_string().ok()?))
        };
        self.account_with(&Values(std::env::vars_os().filter_map(text).collect()))
    }

    fn account_with(&self, variables: &Values) -> Result<Account, Error> {
        // The second names are those of kops.
        const KEY_ID: &[&str] = &["aws_access_key_id", "s3_access_key_id"];
        let profile = self.profile.as_deref().or(variables.get(&["aws_profile"])).unwrap_or("default");
        let config = read_config(variables, profile)?;
        let (file, source, values);
        if self.credentials.is_none() && self.profile.is_none() && variables.get(KEY_ID).is_some() {
            (source, values) = ("the environment".into(), variables);
        } else {
            let usual = || usual_file(variables, "aws_shared_credentials_file", ".aws/credentials");
            let path = self.credentials.clone().unwrap_or_else(usual);
            file = read_profile(&path, profile)?;
            (source, values) = (format!("the profile {profile:?} of {}", path.display()), &file);
        }
        let required = |names: &[&str]| {
            values.get(names).ok_or_else(|| Error::Failed(format!("{source} has no {}", names[0])))
        };
        let optional = |names| values.get(names).or(variables.get(names)).or(config.get(names));
        let region =
            self.region.as_deref().or(optional(&["region", "aws_region", "aws_default_region", "s3_region"]));
        let region = region.unwrap_or("us-east-1");
        if !Self::is_region(region) {
            return Err(Error::Failed(format!(
                "the region in {source}, the environment or AWS's config is not a plain name"
            )));
        }
        let endpoint =
            || optional(&["endpoint_url", "aws_endpoint_url_s3", "aws_endpoint_url", "s3_endpoint"]);
        let parse = |text: &str| {
            let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.ok_or_else(|| {
                Error::Failed(format!(
                    "the endpoint in {source}, the environment or AWS's config is not an HTTP URL"
                ))
            })
        };
        Ok(Account {
            key_id: required(KEY_ID)?.into(),
            secret: required(&["aws_secret_access_key", "s3_secret_access_key"])?.into(),
            session_token: values.get(&["aws_session_token"]).map(Into::into),
            region: region.into(),
            endpoint: self.endpoint.clone().map(Ok).or_else(|| endpoint().map(parse)).transpose()?,
        })
    }

    /// A region becomes part of a host name.
    pub fn is_region(text: &str) -> bool {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    }
}

impl Values {
    fn get(&self, names: &[&str]) -> Option<&str> {
        names
            .iter()
            .find_map(|name| self.0.get(*name).map(|value| value.trim()).filter(|value| !value.is_empty()))
    }
}

/// systemd sets no HOME for root's services.
fn usual_file(variables: &Values, variable: &str, below_home: &str) -> PathBuf {
    let own_home = || Some(User::from_uid(geteuid()).ok()??.dir);
    let home =
        || variables.get(&["home"]).map(PathBuf::from).or_else(own_home).unwrap_or_else(|| "/root".into());
    variables.get(&[variable]).map_or_else(|| home().join(below_home), PathBuf::from)
}

/// `aws configure` writes the region there. The file is optional, and the unit may hide the home directory.
fn read_config(variables: &Values, profile: &str) -> Result<Values, Error> {
    let path = usual_file(variables, "aws_config_file", ".aws/config");
    if path.is_file() { read_profile(&path, profile) } else { Ok(Values(BTreeMap::new())) }
}

/// Lines before any `[profile]` count for every one, so a file of `NAME=value` lines works too.
fn read_profile(path: &Path, profile: &str) -> Result<Values, Error> {
    let (mut values, mut applies) = (BTreeMap::new(), true);
    for line in input::read_secret(path)?.expose().lines().map(str::trim) {
        if let Some((section, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            applies = section.trim().trim_start_matches("profile ").trim() == profile;
        } else if let Some((name, value)) =
            line.trim_start_matches("export ").split_once('=').filter(|_| applies)
        {
            // No value that we use has a space, so what follows one is a comment.
            let value = value.split_whitespace().next().unwrap_or_default().trim_matches(['"', '\'']);
            values.insert(name.trim().to_lowercase(), value.to_owned());
        }
    }
    Ok(Values(values))
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn the_config_wins_over_the_variables_and_those_over_the_usual_file() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join(".aws")).unwrap();
        let (usual, own) = (dir.path().join(".aws/credentials"), dir.path().join("own"));
        let profiles = "[default]\r\naws_access_key_id = a # mine\r\naws_secret_access_key=b=\r\n#aws_session_token=x\r\n\
            [ other ]\nAWS_ACCESS_KEY_ID=c\naws_secret_access_key=d\naws_session_token=t\nregion=r1\n[half]\naws_access_key_id=e";
        std::fs::write(usual, profiles).unwrap();
        std::fs::write(&own, "export S3_ACCESS_KEY_ID='f'\nS3_SECRET_ACCESS_KEY=\"g\"\nS3_ENDPOINT=http://h")
            .unwrap();
        let config = "[default]\nregion = r3\n[profile other]\nregion = r4\nendpoint_url = http://e";
        std::fs::write(dir.path().join(".aws/config"), config).unwrap();
        let keys = "aws_access_key_id=v aws_secret_access_key=w aws_session_token=x aws_region=r2";
        for (credentials, profile, variables, expected) in [
            (None, None, "", "a b= - r3 -"),
            (None, None, "aws_config_file=/absent", "a b= - us-east-1 -"),
            (None, None, "aws_profile=other", "c d t r1 http://e/"),
            (None, None, keys, "v w x r2 -"),
            (None, Some("other"), keys, "c d t r1 http://e/"),
            (Some(own), None, keys, "f g - r2 http://h/"),
            (None, Some("half"), "", "has no aws_secret_access_key"),
            (None, Some("absent"), "", "has no aws_access_key_id"),
            (None, None, "aws_region=evil.example/", "is not a plain name"),
            (None, None, "aws_endpoint_url=store:9000", "is not an HTTP URL"),
        ] {
            let variables = format!("home={} {variables}", dir.path().display());
            let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            let variables = Values(pairs.map(|(name, value)| (name.into(), value.into())).collect());
            let settings = Settings { credentials, profile: profile.map(Into::into), ..Settings::default() };
            let found = settings.account_with(&variables).map_or_else(
                |error| error.to_string(),
                |Account { key_id, secret, session_token, region, endpoint }| {
                    let token = session_token.as_ref().map_or("-", ExposeSecret::expose_secret);
                    let endpoint = endpoint.as_ref().map_or("-", Url::as_str);
                    format!("{key_id} {} {token} {region} {endpoint}", secret.expose_secret())
                },
            );
            assert!(found.ends_with(expected), "{found}");
        }
    }
}
