//! Credentials that change, and tokens that die early.

use std::fs;
use std::os::unix::fs::symlink;

use hostkeel_tests::wait;

use super::*;

/// Issues tokens that read `PASSWORD@USER`.
fn echoing_keystone() -> hostkeel_tests::server::Server {
    simulator::start(|request| {
        let user = &request.json()["auth"]["identity"]["password"]["user"];
        let token = format!("{}@{}", user["password"].as_str().unwrap(), user["id"].as_str().unwrap());
        simulator::issue(&token, simulator::token_body())
    })
}

#[track_caller]
fn await_token(agent: &Agent, expected: &str) {
    wait::until(expected, || agent.token("os") == expected);
}

#[test]
fn a_file_is_followed_through_its_arrival_a_rename_and_symlink_swaps() {
    sandbox::isolated(|| {
        let keystone = echoing_keystone();
        let openrc = |password| simulator::openrc(&keystone.url, password);
        let agent = Agent::running(&section("os"));
        agent.await_reason(SUBJECT, "Missing");
        assert_eq!(agent.cli(&["validate"]).code, 0);

        agent.write("os", openrc("arrived"));
        await_token(&agent, "arrived@u");
        fs::rename(agent.write("draft", openrc("renamed")), agent.path("os")).unwrap();
        await_token(&agent, "renamed@u");
        let link = |target: &str, name: &str| {
            symlink(target, agent.path("draft")).unwrap();
            fs::rename(agent.path("draft"), agent.path(name)).unwrap();
        };
        for version in ["v1", "v2"] {
            agent.write(&format!("{version}/os"), openrc(version));
            link(version, "..data");
            if version == "v1" {
                link("..data/os", "os");
            }
            await_token(&agent, &format!("{version}@u"));
        }
        assert_eq!(simulator::logins(&keystone).len(), 4);
    });
}

#[test]
fn the_files_beside_a_clouds_yaml_and_password_file_are_followed() {
    sandbox::isolated(|| {
        let keystone = echoing_keystone();
        let clouds =
            format!("clouds: {{c: {{profile: p, auth: {{auth_url: '{}', password: a}}}}}}", keystone.url);
        let mut agent = agent_with(&clouds, "");
        agent.start();
        for (file, content, token) in [
            ("clouds-public.yaml", "public-clouds: {p: {auth: {user_id: u}}}", "a@u"),
            ("secure.yaml", "clouds: {c: {auth: {password: b}}}", "b@u"),
            ("clouds-public.yaml", "public-clouds: {p: {auth: {user_id: v}}}", "b@v"),
        ] {
            agent.write(file, content);
            await_token(&agent, token);
        }
        agent.reload(&(section("os") + "password_file = 'password'"));
        for password in ["c", "d"] {
            agent.write("password", password);
            await_token(&agent, &format!("{password}@v"));
        }
    });
}

#[test]
fn a_secret_that_changed_while_the_agent_was_stopped_is_tried_at_once() {
    sandbox::isolated(|| {
        let keystone = echoing_keystone();
        let mut agent = agent_with(&simulator::openrc(&keystone.url, "old"), "");
        agent.start();
        await_token(&agent, "old@u");
        agent.stop();
        agent.start();
        agent.await_reason(SUBJECT, "Ok");
        agent.stop();
        agent.cli(&["check"]).success();
        assert_eq!(simulator::logins(&keystone).len(), 1);

        agent.write("os", simulator::openrc(&keystone.url, "new"));
        agent.cli(&["check"]).success();
        assert_eq!(simulator::logins(&keystone).len(), 2);
        agent.start();
        await_token(&agent, "new@u");
    });
}

#[test]
fn a_broken_or_deleted_file_leaves_the_old_credentials_in_use_and_says_so() {
    sandbox::with_openstack(|| {
        let good = Account::create().clouds_yaml(KEYSTONE);
        let mut agent = agent_with(&good, "");
        agent.start();
        agent.await_reason(SUBJECT, "Ok");
        for (broken, cause, exit) in [(Some("clouds:\n  a: b: c"), "line 2", 2), (None, "No such file", 0)] {
            match broken {
                Some(text) => drop(agent.write("os", text)),
                None => fs::remove_file(agent.path("os")).unwrap(),
            }
            wait::until(cause, || agent.await_reason(SUBJECT, "RefreshFailing").message.contains(cause));
            assert_eq!(agent.cli(&["validate"]).code, exit);
            let old = agent.token("os");
            agent.cli(&["refresh", "os"]).success();
            assert_ne!(agent.token("os"), old);

            assert!(agent.await_reason(SUBJECT, "RefreshFailing").message.contains("stays in use"));

            agent.write("os", &good);
            agent.await_reason(SUBJECT, "Ok");
        }
        agent.stop();
        fs::remove_file(agent.path("os")).unwrap();
        agent.start();
        assert!(
            agent.await_reason(SUBJECT, "RefreshFailing").message.contains("no new token can be fetched")
        );
    });
}

#[test]
fn a_revoked_token_is_replaced() {
    sandbox::with_openstack(|| {
        let account = Account::create();
        let mut agent = agent_with(&account.clouds_yaml(KEYSTONE), "verify_every = '1s'");
        agent.start();
        let first = agent.token("os");
        let headers = format!("-H 'X-Auth-Token: {first}' -H 'X-Subject-Token: {first}'");
        hostkeel_tests::process::shell(&format!("curl -sSf -X DELETE {headers} {KEYSTONE}/auth/tokens"));
        assert_eq!(describe(&agent.next_token("os", &first))["project"]["id"], account.project_id);
    });
}

#[test]
fn a_token_with_access_rules_is_not_taken_for_dead() {
    sandbox::with_openstack(|| {
        let account = Account::create();
        let rules = json!([{"service": "object-store", "method": "GET", "path": "/v1/**"}]);
        let id = create_application_credential(&account, json!({"name": "app", "access_rules": rules}));
        let mut agent =
            agent_with(&application_openrc(KEYSTONE, &id, &account.password), "verify_every = '1s'");
        agent.set_env("HOSTKEEL_LOG", "debug");
        agent.start();
        let first = agent.token("os");
        wait::until("Keystone is asked twice", || agent.log().matches("about the token").count() >= 2);
        assert_eq!(agent.token("os"), first);

        let url = format!("{KEYSTONE}/users/{}/application_credentials/{id}", account.user_id);
        must("DELETE", &url, &account.token(), None);
        agent.await_reason(SUBJECT, "Rejected");
    });
}
