//! From settings to one way of logging in.

use std::path::PathBuf;

use anyhow::{Context, bail};
use url::Url;

use super::settings::is_secret;
use super::{Credentials, Domain, Method, Named, Scope, Settings};
use crate::config::Tls;

/// `supplied` is the content of `password_file`.
pub fn credentials(settings: &Settings, supplied: Option<&str>) -> anyhow::Result<Credentials> {
    let mut warnings = Vec::new();
    for (name, value) in settings.values() {
        match &value.warning {
            Some(_) if is_secret(name) && supplied.is_some() => {}
            Some(warning) if is_secret(name) || value.text.is_some() => warnings.push(warning.clone()),
            Some(why) => bail!("{name} cannot be told: {why}"),
            None => {}
        }
    }
    let auth_url = auth_url(settings)?;
    let (method, secret_name) = if uses_application_credential(settings, supplied.is_some())? {
        (application_credential(settings)?, "application_credential_secret")
    } else {
        let user = user(settings).context("it names no user and no application credential")?;
        (Method::Password { user, scope: scope(settings) }, "password")
    };
    let secret = supplied.or(settings.get(secret_name)).with_context(|| {
        let why: String = warnings.iter().map(|warning| format!(" ({warning})")).collect();
        format!("the {secret_name} is missing{why}; add it, or set `password_file` to a file that holds it")
    })?;
    Ok(Credentials {
        auth_url,
        method,
        secret: secret.into(),
        region: settings.owned("region_name").filter(|region| region != "*"),
        interface: interface(settings)?,
        tls: tls(settings)?,
        warnings,
    })
}

fn auth_url(settings: &Settings) -> anyhow::Result<String> {
    let text = settings.get("auth_url").context("it has no auth_url (OS_AUTH_URL, auth-url or identity)")?;
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("auth_url is not a URL that starts with https:// or http://")?;
    if !url.username().is_empty() || url.password().is_some() {
        bail!("auth_url must not hold a user or a password");
    }
    let path = url.path().trim_end_matches('/');
    let path = path.strip_suffix("/auth/tokens").unwrap_or(path);
    let (parent, last) = path.rsplit_once('/').unwrap_or_default();
    let prefix = match last.to_ascii_lowercase().as_str() {
        "v2" | "v2.0" => {
            bail!("auth_url ends in /v2.0, and only Identity v3 is supported; end it in /v3");
        }
        "v3" | "v3.0" => parent,
        _ => path,
    };
    Ok(format!("{}{prefix}/v3", url.origin().ascii_serialization()))
}

fn uses_application_credential(settings: &Settings, has_password_file: bool) -> anyhow::Result<bool> {
    let has = |name| settings.get(name).is_some();
    let has_password = has("password") || has_password_file;
    let is_named = has("application_credential_id") || has("application_credential_name");
    let has_secret = has("application_credential_secret");
    match settings.get("auth_type").map(str::to_ascii_lowercase).as_deref() {
        Some("v3applicationcredential" | "applicationcredential" | "application_credential") => Ok(true),
        Some("password" | "v3password") if has_password && user(settings).is_some() => Ok(false),
        None | Some("password" | "v3password") if has("password") => Ok(is_named && has_secret),
        None | Some("password" | "v3password") => Ok(is_named || has_secret),
        Some(other) => bail!(
            "auth_type {:?} is not supported; use a password or an application credential",
            other.split_whitespace().next().unwrap_or_default()
        ),
    }
}

fn application_credential(settings: &Settings) -> anyhow::Result<Method> {
    if let Some(id) = settings.owned("application_credential_id") {
        return Ok(Method::ApplicationCredentialId(id));
    }
    let name = settings.owned("application_credential_name");
    Ok(Method::ApplicationCredentialName {
        name: name.context("the application credential has neither an id nor a name")?,
        user: user(settings)
            .context("an application credential given by name needs its user's name or id")?,
    })
}

fn domain(settings: &Settings, prefix: &str) -> Option<Domain> {
    let id = settings.owned(&format!("{prefix}domain_id")).map(Domain::Id);
    id.or_else(|| settings.owned(&format!("{prefix}domain_name")).map(Domain::Name))
}

fn first_domain(settings: &Settings, prefixes: &[&str]) -> Domain {
    let found = prefixes.iter().find_map(|prefix| domain(settings, prefix));
    found.unwrap_or_else(|| Domain::Id("default".into()))
}

fn user(settings: &Settings) -> Option<Named> {
    let by_name = |name| Named::Name(name, first_domain(settings, &["user_", "", "default_"]));
    settings.owned("user_id").map(Named::Id).or_else(|| settings.owned("username").map(by_name))
}

fn project(settings: &Settings) -> Option<Named> {
    let by_name = |name| Named::Name(name, first_domain(settings, &["project_", "", "default_", "user_"]));
    settings.owned("project_id").map(Named::Id).or_else(|| settings.owned("project_name").map(by_name))
}

/// Keystone takes one scope. A plain domain comes last, since it may be only the user's.
fn scope(settings: &Settings) -> Option<Scope> {
    let trust = settings.owned("trust_id").map(Scope::Trust);
    trust
        .or_else(|| project(settings).map(Scope::Project))
        .or_else(|| settings.get("system_scope").map(|_| Scope::System))
        .or_else(|| domain(settings, "").map(Scope::Domain))
}

fn interface(settings: &Settings) -> anyhow::Result<String> {
    match settings.get("interface").unwrap_or("public").to_ascii_lowercase().trim_end_matches("url") {
        name @ ("public" | "internal" | "admin") => Ok(name.into()),
        _ => bail!("interface must be public, internal or admin"),
    }
}

fn tls(settings: &Settings) -> anyhow::Result<Tls> {
    let path = |name| settings.get(name).map(PathBuf::from);
    if path("key").is_some() && path("cert").is_none() {
        bail!("it names a client key, but no client certificate");
    }
    let insecure = settings.flag("insecure")? == Some(true) || settings.flag("verify")? == Some(false);
    Ok(Tls { ca: path("cacert").filter(|_| !insecure), cert: path("cert"), key: path("key"), insecure })
}
