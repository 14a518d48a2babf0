//! A real store with an empty container `backups`, and an agent whose token `store` can write to it.

use std::path::Path;
use std::process::Command;

use hostkeel_tests::agent::{Agent, Condition};
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::Output;
use hostkeel_tests::wait;
use serde_json::json;

use crate::services::azurite::Azurite;
use crate::services::openstack::{self, Account, KEYSTONE};

/// From `check`. On a busy machine a listing may time out, or outlive a short token, and is made again.
#[track_caller]
pub fn verdict(agent: &Agent) -> Condition {
    wait::for_value(|| match agent.check("backup:main") {
        checked if checked.state == "unknown" => Err(checked.message),
        checked => Ok(checked),
    })
}

pub trait Store {
    /// Writes an object that is not empty, and gives the status.
    fn upload(&self, name: &str, token: &str) -> u16;
}

pub struct Blob {
    pub azurite: Azurite,
    pub imds: Imds,
}

impl Blob {
    pub fn new(imds: Imds) -> Self {
        Self { azurite: Azurite::with_container("backups"), imds }
    }

    /// With `[backup.main]` on `prefix`, and `keys` in it.
    pub fn agent(&self, prefix: &str, keys: &str) -> Agent {
        let backup = self.azurite.section("main", &format!("backups/{prefix}"), "store");
        Agent::new(&(self.imds.section("store") + &backup + keys))
    }
}

impl Store for Blob {
    fn upload(&self, name: &str, token: &str) -> u16 {
        self.azurite.put(&format!("backups/{name}"), token, "content")
    }
}

pub struct Swift {
    pub account: Account,
    pub container: String,
}

impl Swift {
    pub fn new() -> Self {
        let account = Account::create();
        let container = format!("{}/backups", account.swift_url());
        openstack::must("PUT", &container, &account.token(), None);
        Self { account, container }
    }

    /// With `[backup.main]` on `prefix`, and `keys` in it.
    pub fn agent(&self, keystone: &str, prefix: &str, keys: &str) -> Agent {
        let agent = Agent::new(&format!(
            "[token.store]\nissuer = 'keystone'\ncredentials = 'clouds.yaml'\nformats = ['header', 'env', 'clouds.yaml']\n\
             [backup.main]\nurl = 'swift://backups/{prefix}'\ntoken = 'store'\n{keys}"
        ));
        agent.write("clouds.yaml", self.account.clouds_yaml(keystone));
        agent
    }

    /// `name` may end in a query.
    #[track_caller]
    pub fn put_file(&self, name: &str, file: &Path, headers: &[&str]) {
        let mut curl = Command::new("curl");
        curl.args(["-sSf", "-H", &format!("X-Auth-Token: {}", self.account.token()), "-T"]).arg(file);
        curl.args(headers.iter().flat_map(|header| ["-H", header]));
        Output::of(curl.arg(format!("{}/{name}", self.container))).success();
    }

    /// An AWS credentials file, with which S3 shows the container as a bucket.
    pub fn s3_credentials(&self) -> String {
        let Account { user_id, project_id, .. } = &self.account;
        let url = format!("{KEYSTONE}/users/{user_id}/credentials/OS-EC2");
        let reply =
            openstack::must("POST", &url, &self.account.token(), Some(json!({"tenant_id": project_id})));
        let [id, secret] = ["access", "secret"].map(|key| reply["credential"][key].as_str().unwrap());
        format!("[default]\naws_access_key_id = {id}\naws_secret_access_key = {secret}\n")
    }
}

/// Swift's own S3 interface.
pub const S3_ENDPOINT: &str = "http://127.0.0.1:18080";

impl Store for Swift {
    fn upload(&self, name: &str, token: &str) -> u16 {
        openstack::call("PUT", &format!("{}/{name}", self.container), token, Some(json!("content"))).0
    }
}
