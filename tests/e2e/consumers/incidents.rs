//! An uploader that logs in once, against Azurite and against real Swift.

use std::collections::BTreeSet;
use std::fs;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::{sandbox, wait};
use serde_json::json;

use super::program::Program;
use super::{SUBJECT, await_held_back, section};
use crate::services::azurite::Azurite;
use crate::services::openstack::{self, Account, SHORT_KEYSTONE};

/// Writes the agent's reasons and the uploader's results to one file, in the order in which they came.
struct Replay {
    agent: Agent,
    sections: String,
}

impl Replay {
    fn new(mut agent: Agent, sections: String) -> Self {
        let events = agent.path("events");
        let hook = format!("on_condition = ['sh', '-c', 'echo $HOSTKEEL_REASON >>{}']\n", events.display());
        agent.configure(&(hook.clone() + &sections + &section(&["uploader"], "")));
        agent.start();
        agent.token("storage");
        Self { agent, sections: hook + &sections }
    }

    /// `login` prints a token. `upload` is curl's arguments, which use `$token`.
    fn start_uploader(&self, login: &str, upload: &str) -> Program {
        let script = format!(
            "token=$({login}); id=$(cksum <<<$token | cut -d' ' -f1); echo \"login $id\" >>{events:?}
             while :; do
                 echo \"$(curl -so /dev/null -w '%{{http_code}}' -XPUT -d backup {upload}) $id\" >>{events:?}
                 sleep 1
             done",
            events = self.agent.path("events")
        );
        Program::start(&["uploader"], &script)
    }

    fn events(&self) -> Vec<String> {
        fs::read_to_string(self.agent.path("events")).unwrap_or_default().lines().map(String::from).collect()
    }

    fn assert_warning_comes_before(&self, refusal: &str) {
        let first = |prefix: &str| self.events().iter().position(|event| event.starts_with(prefix));
        let refused = wait::for_value(|| first(refusal).ok_or("no upload is refused"));
        assert!(first("TokenExpiring").is_some_and(|at| at < refused), "{:?}", self.events());
        self.agent.await_reason(SUBJECT, "TokenExpired");
        self.agent.await_reason("backup:main", "Stale");
    }

    fn allow_restarts(&self) {
        self.agent.reload(
            &(self.sections.clone() + &section(&["uploader"], "signal = 'TERM'\nkops_backup = 'main'")),
        );
    }

    /// The first token is the one that died, and the last is only begun.
    fn assert_backups_go_on_for(&self, tokens: usize) {
        let ids = |prefix: &str| -> Vec<String> {
            self.events().iter().filter_map(|event| event.strip_prefix(prefix).map(String::from)).collect()
        };
        for count in 2..=tokens + 2 {
            wait::until("a new token uploads", || BTreeSet::from_iter(ids("201 ")).len() >= count);
        }
        let logins = ids("login ");
        assert_eq!(BTreeSet::from_iter(&logins).len(), logins.len(), "a restart got the same token again");
        self.agent.await_reason("backup:main", "Ok");
    }
}

const CONTROL: [&str; 2] = ["control/etcd-cluster-spec", "control/etcd-cluster-created"];
const PACE: &str = "max_age = '6s'\nevery = '3s'\n";

#[test]
fn azure_backups_stop_after_a_warning_and_go_on_with_restarts() {
    sandbox::isolated(|| {
        let (azurite, imds) = (Azurite::with_container("store"), Imds::caching(20));
        assert_eq!(azurite.put("store/main/backup", &Azurite::token(), "an earlier one"), 201);
        for file in CONTROL {
            assert_eq!(azurite.put(&format!("store/main/{file}"), &Azurite::token(), "{}"), 201);
        }
        let sections = imds.section("storage") + &azurite.section("main", "store/main/", "storage") + PACE;
        let replay = Replay::new(Agent::new(""), sections);
        let uploader = replay.start_uploader(
            &format!(
                "curl -s -H Metadata:true '{}/metadata/identity/oauth2/token?api-version=2018-02-01\
                 &resource=https://storage.azure.com/' | jq -r .access_token",
                imds.server.url
            ),
            &format!(
                "--cacert {:?} --oauth2-bearer $token -H x-ms-version:2021-12-02 -H x-ms-blob-type:BlockBlob \
                 {}/store/main/backup",
                azurite.ca, azurite.url
            ),
        );
        imds.change(|imds| imds.lifetime = 8);
        replay.assert_warning_comes_before("403");

        let command = "store/main/control/1/_command.json";
        assert_eq!(azurite.put(command, &Azurite::token(), "{}"), 201);
        replay.allow_restarts();
        await_held_back(&replay.agent, "could start a restore");
        assert_eq!(uploader.starts(), 1);
        azurite.delete(command);
        replay.assert_backups_go_on_for(3);
    });
}

#[test]
fn swift_backups_stop_after_a_warning_and_go_on_with_restarts() {
    sandbox::alone_with_openstack(|| {
        let (account, agent) = (Account::create(), Agent::new(""));
        let container = account.swift_url() + "/store";
        let token = account.token();
        openstack::must("PUT", &container, &token, None);
        openstack::must("PUT", &format!("{container}/main/backup"), &token, Some(json!("an earlier one")));
        for file in CONTROL {
            openstack::must("PUT", &format!("{container}/main/{file}"), &token, Some(json!({})));
        }
        agent.write("clouds.yaml", account.clouds_yaml(SHORT_KEYSTONE));
        let sections = "[token.storage]\nissuer = 'keystone'\ncredentials = 'clouds.yaml'\n\
                        [backup.main]\nurl = 'swift://store/main/'\ntoken = 'storage'\n";
        let replay = Replay::new(agent, sections.to_owned() + PACE);
        let user = json!({"id": account.user_id, "password": account.password});
        let identity = json!({"methods": ["password"], "password": {"user": user}});
        let login = json!({"auth": {"identity": identity, "scope": {"project": {"id": account.project_id}}}});
        let _uploader = replay.start_uploader(
            &format!("curl -so /dev/null -w '%header{{x-subject-token}}' --json '{login}' {SHORT_KEYSTONE}/auth/tokens"),
            &format!("-H X-Auth-Token:$token {container}/main/backup"),
        );
        replay.assert_warning_comes_before("401");
        replay.allow_restarts();
        // A restart comes after two thirds of a lifetime, so five tokens span more than three.
        replay.assert_backups_go_on_for(5);
    });
}
