//! The body of `POST /v3/auth/tokens`.

use serde_json::{Value, json};

use crate::remote::openstack::credentials::{Credentials, Domain, Method, Named, Scope};

pub(super) fn body(credentials: &Credentials) -> Value {
    with_secret(&credentials.method, credentials.secret.expose())
}

/// Tells one login from another, without its secret.
pub fn who(credentials: &Credentials) -> String {
    format!("{} {}", credentials.auth_url, with_secret(&credentials.method, ""))
}

fn with_secret(method: &Method, secret: &str) -> Value {
    let by = |method: &str, proof: Value| json!({"identity": {"methods": [method], method: proof}});
    let auth = match method {
        Method::Password { user, scope: asked } => {
            let mut user = named(user);
            user["password"] = secret.into();
            let mut auth = by("password", json!({"user": user}));
            if let Some(asked) = asked {
                auth["scope"] = scope(asked);
            }
            auth
        }
        Method::ApplicationCredentialId(id) => {
            by("application_credential", json!({"id": id, "secret": secret}))
        }
        Method::ApplicationCredentialName { name, user } => {
            by("application_credential", json!({"name": name, "user": named(user), "secret": secret}))
        }
    };
    json!({"auth": auth})
}

fn scope(scope: &Scope) -> Value {
    match scope {
        Scope::Project(project) => json!({"project": named(project)}),
        Scope::Domain(which) => json!({"domain": domain(which)}),
        Scope::System => json!({"system": {"all": true}}),
        Scope::Trust(id) => json!({"OS-TRUST:trust": {"id": id}}),
    }
}

fn named(named: &Named) -> Value {
    match named {
        Named::Id(id) => json!({"id": id}),
        Named::Name(name, within) => json!({"name": name, "domain": domain(within)}),
    }
}

fn domain(domain: &Domain) -> Value {
    match domain {
        Domain::Id(id) => json!({"id": id}),
        Domain::Name(name) => json!({"name": name}),
    }
}
