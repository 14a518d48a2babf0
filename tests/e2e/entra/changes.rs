//! Files that change, restarts and outages.

use hostkeel_tests::entra::{self, SECRET};
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::server::Response;

use super::*;

#[test]
fn a_changed_file_is_used_at_once_and_a_broken_one_leaves_the_old_secret_in_use() {
    isolated(|| {
        let entra = Entra::start(3600);
        let mut agent = agent(&entra, FROM_FILE);
        let last_secret = || entra::form(entra.logins().last().unwrap())["client_secret"].clone();
        agent.start();
        agent.await_reason(SUBJECT, "Missing");
        write_secret(&agent, SECRET);
        let first = agent.token("t");
        assert_eq!(agent.cli(&["token", "t", "--format", "json"]).json()["issuer"], "azure");

        agent.write("azure.json", "{\"aadClientSecret\": \"half");
        assert!(
            agent
                .await_reason(SUBJECT, "RefreshFailing")
                .message
                .contains("what was read before stays in use")
        );
        agent.cli(&["refresh", "t"]).success();
        let second = agent.next_token("t", &first);
        assert_eq!(last_secret(), SECRET);

        // The token outlasts a restart with the broken file, and one with the file put right.
        agent.stop();
        agent.start();
        assert!(agent.await_reason(SUBJECT, "RefreshFailing").message.contains("ends too early"));
        agent.stop();
        write_secret(&agent, SECRET);
        agent.start();
        agent.await_reason(SUBJECT, "Ok");
        assert_eq!((agent.cli(&["token", "t"]).success(), entra.logins().len()), (second.clone(), 2));

        entra.change(|application| application.secrets = [("new".into(), entra::now() + 9999)].into());
        write_secret(&agent, "new");
        agent.next_token("t", &second);
        assert_eq!(last_secret(), "new");

        agent.stop();
        write_azure_json(&agent, json!({"aadClientSecret": "new", "aadClientId": "another"}));
        agent.start();
        agent.await_reason(SUBJECT, "Rejected");
        assert_eq!(agent.cli(&["token", "t"]).code, 1);
    });
}

#[test]
fn retry_after_is_obeyed_and_the_next_token_comes_by_itself() {
    isolated(|| {
        let entra = Entra::start(3600);
        entra.change(|behaviour| {
            behaviour.fault = Some(Response::new(429, "{}").with_header("Retry-After", 3))
        });
        let mut agent = agent(&entra, FROM_FILE);
        write_secret(&agent, SECRET);
        agent.start();
        assert!(agent.await_reason(SUBJECT, "Missing").message.contains("Entra ID answers 429"));
        entra.change(|behaviour| behaviour.fault = None);
        agent.await_reason(SUBJECT, "Ok");
        let logins = entra.logins();
        assert!((logins[1].at - logins[0].at).as_secs() >= 3);
    });
}
