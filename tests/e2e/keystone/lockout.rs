//! A wrong password must not lock the account. The rig's Keystone locks it after six failures.

use std::fs;

use hostkeel_tests::process::Background;

use super::*;

fn failed_logins(account: &Account) -> String {
    keystone_sql(&format!("select failed_auth_count from local_user where user_id = '{}'", account.user_id))
}

fn with_password(account: &Account, password: &str) -> String {
    account.clouds_yaml(KEYSTONE).replace(&account.password, password)
}

#[test]
fn three_agents_in_a_restart_loop_make_three_failed_logins() {
    sandbox::with_openstack(|| {
        let account = Account::create();
        let wrong = with_password(&account, "wrong");
        let mut agents = [(); 3].map(|()| agent_with(&wrong, &section("twin")));
        for agent in &mut agents {
            agent.write("twin", wrong.replace("/v3", ""));
            for is_reboot in [false, true, false] {
                agent.start();
                let mut check =
                    Background::spawn(agent.command(&["check"]).stdout(std::process::Stdio::null()));
                for subject in [SUBJECT, "token:twin"] {
                    let message = agent.await_reason(subject, "Rejected").message;
                    assert!(message.contains("401") && message.contains("next try in"), "{message}");
                }
                assert_eq!(check.0.wait().unwrap().code(), Some(1));
                agent.kill();
                if is_reboot {
                    fs::remove_dir_all(agent.path("run")).unwrap();
                }
            }
            assert_eq!(agent.check(SUBJECT).reason, "Rejected");
        }
        assert_eq!(failed_logins(&account), "3");

        agents[0].write("os", account.clouds_yaml(KEYSTONE));
        let found = agents[0].check(SUBJECT);
        assert_eq!(found.reason, "Ok", "{found:?}");
    });
}

#[test]
fn only_new_credentials_or_a_refresh_end_the_wait() {
    sandbox::with_openstack(|| {
        let account = Account::create();
        let mut agent = agent_with(&with_password(&account, "wrong"), "");
        agent.write("state", "in the way");
        agent.start();
        agent.await_reason(SUBJECT, "Rejected");
        agent.stop();
        agent.write("os", with_password(&account, "wrong # the same"));
        agent.start();
        agent.await_reason(SUBJECT, "Rejected");
        assert_eq!(failed_logins(&account), "1");

        assert_eq!(agent.cli(&["refresh", "os"]).code, 1);
        assert_eq!(agent.cli(&["refresh", "os"]).code, 1);
        assert!(agent.await_reason(SUBJECT, "Rejected").message.contains("next try in 3h"));
        assert_eq!(failed_logins(&account), "3");

        agent.write("os", account.clouds_yaml(KEYSTONE));
        agent.await_reason(SUBJECT, "Ok");
    });
}

#[test]
fn a_locked_account_is_left_alone_until_a_refresh() {
    sandbox::with_openstack(|| {
        let account = Account::create();
        let guesser = agent_with("", "");
        for guess in 0..6 {
            guesser.write("os", with_password(&account, &format!("wrong{guess}")));
            assert_eq!(guesser.check(SUBJECT).reason, "Rejected");
        }
        let mut agent = agent_with(&account.clouds_yaml(KEYSTONE), &section("twin"));
        agent.write("twin", account.clouds_yaml(KEYSTONE));
        agent.start();
        assert!(agent.await_reason(SUBJECT, "Rejected").hint.contains("locked"));
        agent.await_reason("token:twin", "Rejected");

        change_user(&account, json!({"enabled": true}));
        assert_eq!(agent.check(SUBJECT).reason, "Rejected");
        agent.cli(&["refresh", "os"]).success();
        agent.await_reason("token:twin", "Ok");
    });
}

#[test]
fn a_refused_application_credential_is_tried_again_by_itself() {
    sandbox::with_openstack(|| {
        let account = Account::create();
        let id = create_application_credential(&account, json!({"name": "app"}));
        let unknown = agent_with(&application_openrc(KEYSTONE, "unknown", "secret"), "");
        assert_eq!(unknown.check(SUBJECT).reason, "Rejected");

        change_user(&account, json!({"enabled": false}));
        let mut agent = agent_with(&application_openrc(KEYSTONE, &id, &account.password), "");
        agent.start();
        agent.await_reason(SUBJECT, "Rejected");
        change_user(&account, json!({"enabled": true}));
        agent.await_reason(SUBJECT, "Ok");
    });
}

#[test]
fn a_password_that_a_comment_cuts_short_is_reported_by_line() {
    sandbox::with_openstack(|| {
        let account = Account::create();
        change_user(&account, json!({"password": "ab#c\"d"}));
        let conf = format!("[global]\nauth-url={KEYSTONE}\nuser-id={}\npassword=", account.user_id);
        let agent = agent_with(&format!("{conf}ab#c\"d\n"), "");
        let (validated, condition) = (agent.cli(&["validate"]), agent.check(SUBJECT));
        assert!(validated.code == 0 && validated.stderr.contains("line 4"), "{validated:?}");
        assert!(condition.reason == "Rejected" && condition.message.contains("line 4"), "{condition:?}");

        agent.write("os", format!("{conf}\"ab#c\\\"d\"\n"));
        assert_eq!(agent.check(SUBJECT).reason, "Ok");
    });
}

#[test]
fn a_restart_neither_hides_a_refused_password_nor_gives_up_the_token() {
    sandbox::with_openstack(|| {
        let account = Account::create();
        let mut agent = agent_with(&account.clouds_yaml(KEYSTONE), "");
        agent.start();
        let token = agent.token("os");
        for _ in 0..2 {
            agent.stop();
            agent.write("os", with_password(&account, "wrong"));
            agent.start();
            agent.await_reason(SUBJECT, "RefreshFailing");
            assert_eq!(agent.cli(&["token", "os"]).success().trim(), token);
        }
        assert_eq!(failed_logins(&account), "1");
    });
}
