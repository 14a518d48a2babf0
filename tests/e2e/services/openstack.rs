//! The Keystone, Swift and Neutron of `tests/rig/openstack`. Use them inside `sandbox::with_openstack`.

use std::process::Command;

use hostkeel_tests::process::Output;
use serde_json::{Value, json};

/// Its tokens last an hour.
pub const KEYSTONE: &str = "http://127.0.0.1:15000/v3";
/// The same users and keys, with tokens that last [`SHORT_LIFETIME`] seconds.
pub const SHORT_KEYSTONE: &str = "http://127.0.0.1:15001/v3";
pub const SHORT_LIFETIME: u64 = 12;
pub const NEUTRON: &str = "http://127.0.0.1:19696";

/// Gives the status and the body, which is `null` unless it is JSON.
pub fn call(method: &str, url: &str, token: &str, body: Option<Value>) -> (u16, Value) {
    let mut curl = Command::new("curl");
    curl.args(["-sS", "-w", "\n%{http_code}", "-X", method, "-H", &format!("X-Auth-Token: {token}"), url]);
    curl.args(body.iter().flat_map(|body| ["--json".into(), body.to_string()]));
    let output = Output::of(&mut curl).success();
    let (body, status) = output.rsplit_once('\n').unwrap();
    (status.parse().unwrap(), serde_json::from_str(body).unwrap_or_default())
}

/// The body of a call that must succeed.
#[track_caller]
pub fn must(method: &str, url: &str, token: &str, body: Option<Value>) -> Value {
    let (status, reply) = call(method, url, token, body);
    assert!(status < 300, "{method} {url}: {status} {reply}");
    reply
}

fn login(user: &str, password: &str, project: &str) -> String {
    let named = |name| json!({"name": name, "domain": {"id": "default"}});
    let mut user = named(user);
    user["password"] = password.into();
    let body = json!({"auth": {"identity": {"methods": ["password"], "password": {"user": user}}, "scope": {"project": named(project)}}});
    let arguments = ["-sSfo", "/dev/null", "-w", "%header{x-subject-token}", "--json", &body.to_string()];
    Output::of(Command::new("curl").args(arguments).arg(format!("{KEYSTONE}/auth/tokens"))).success()
}

pub fn admin_token() -> String {
    login("admin", "rig-password", "admin")
}

/// A new user who is a member of a new project, so that tests do not disturb each other.
pub struct Account {
    /// Of both the user and the project.
    pub name: String,
    pub password: String,
    pub user_id: String,
    pub project_id: String,
}

impl Account {
    pub fn create() -> Self {
        let (admin, name) = (admin_token(), format!("test-{:x}", fastrand::u64(..)));
        let password = format!("secret-{:x}", fastrand::u64(..));
        let create = |kind: &str, fields: Value| {
            let reply = must("POST", &format!("{KEYSTONE}/{kind}s"), &admin, Some(json!({kind: fields})));
            reply[kind]["id"].as_str().unwrap().to_owned()
        };
        let project_id = create("project", json!({"name": name, "domain_id": "default"}));
        let user_id = create("user", json!({"name": name, "domain_id": "default", "password": password}));
        let roles = must("GET", &format!("{KEYSTONE}/roles?name=member"), &admin, None);
        let role = roles["roles"][0]["id"].as_str().unwrap();
        must("PUT", &format!("{KEYSTONE}/projects/{project_id}/users/{user_id}/roles/{role}"), &admin, None);
        Self { name, password, user_id, project_id }
    }

    pub fn token(&self) -> String {
        login(&self.name, &self.password, &self.name)
    }

    pub fn swift_url(&self) -> String {
        format!("http://127.0.0.1:18080/v1/AUTH_{}", self.project_id)
    }

    pub fn clouds_yaml(&self, auth_url: &str) -> String {
        let Self { name, password, .. } = self;
        format!(
            "clouds:\n  test:\n    auth:\n      auth_url: {auth_url}\n      username: {name}\n      password: {password}\n      \
             project_name: {name}\n      user_domain_id: default\n      project_domain_id: default\n"
        )
    }
}
