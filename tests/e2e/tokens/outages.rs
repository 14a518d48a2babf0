//! Restarts and outages.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::server::Response;
use serde_json::json;

#[test]
fn a_restart_in_an_outage_keeps_the_token_and_status_follows_its_life() {
    isolated(|| {
        let imds = Imds::fresh(20);
        let mut agent = Agent::running(&imds.section("t"));
        let token = agent.token("t");
        imds.set_fault(Some(imds::error(503, "down")));
        agent.stop();
        agent.start();
        agent.await_reason("token:t", "Ok");
        assert_eq!(agent.cli(&["token", "t"]).success(), token);

        let failing = agent.await_reason("token:t", "RefreshFailing");
        assert!(failing.message.contains("503") && failing.message.contains("s left"), "{failing:?}");
        assert_eq!(agent.cli(&["status"]).code, 0);
        agent.await_reason("token:t", "Expired");
        assert_eq!([agent.cli(&["status"]).code, agent.cli(&["token", "t"]).code], [1, 1]);

        agent.stop();
        agent.start();
        agent.await_reason("token:t", "Expired");
        assert_eq!(agent.token("t"), token);
        imds.set_fault(None);
        agent.await_reason("token:t", "Ok");
        assert_ne!(agent.token("t"), token);
    });
}

#[test]
fn a_token_is_adopted_only_for_the_same_config_and_not_from_edited_files() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let mut agent = Agent::running(&imds.section("t"));
        let token = agent.token("t");
        agent.stop();
        agent.write("run/tokens/t/token", "forged");
        agent.start();
        agent.await_reason("token:t", "Ok");
        assert_eq!((agent.token("t"), imds.server.requests().len()), (token.clone(), 1));

        agent.stop();
        agent.configure(&imds.section_for("t", "https://management.azure.com/"));
        imds.set_fault(Some(imds::error(400, "Identity not found")));
        agent.start();
        agent.await_reason("token:t", "Rejected");
        assert_eq!((agent.cli(&["token", "t"]).code, agent.token("t")), (1, token.clone()));
        imds.set_fault(None);
        assert_eq!(
            imds::claims(&agent.next_token("t", &token)).unwrap()["aud"],
            "https://management.azure.com/"
        );
    });
}

#[test]
fn a_hung_issuer_delays_neither_another_token_nor_a_repair() {
    isolated(|| {
        let (hung, well) = (Imds::fresh(3600), Imds::fresh(5));
        let agent = Agent::running(&(hung.section("hung") + &well.section("well")));
        let token = agent.token("hung");
        hung.set_fault(Some(Response::Hang));
        let _refresh = hostkeel_tests::process::Background::spawn(&mut agent.command(&["refresh", "hung"]));
        hostkeel_tests::wait::until("the request hangs", || hung.server.requests().len() == 2);
        std::fs::remove_file(agent.token_file("hung", "token")).unwrap();
        assert_eq!(agent.token("hung"), token);
        agent.next_token("well", &agent.token("well"));
        // The attempt has not ended yet.
        assert_eq!(agent.condition("token:hung").unwrap().reason, "Ok");
    });
}

#[test]
fn no_output_holds_a_token_even_when_the_issuer_echoes_it() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let hooks =
            "on_change = ['sh', '-c', 'cat $HOSTKEEL_TOKEN_FILE; cat $HOSTKEEL_TOKEN_FILE >&2; false']";
        let mut agent = Agent::new(&format!("metrics.textfile = 'metrics'\n{}{hooks}", imds.section("t")));
        agent.set_env("HOSTKEEL_LOG", "debug");
        agent.start();
        let token = agent.token("t");
        agent.await_reason("token:t", "HookFailed");
        let mut output = String::new();
        for reply in [
            imds::error(500, &format!("cannot renew {token}")),
            Response::new(200, json!({"access_token": token, "expires_on": "1"})),
            Response::new(200, json!({"access_token": [token], "expires_on": token})),
            Response::new(200, format!("{{\"access_token\": \"{token}")),
        ] {
            imds.set_fault(Some(reply));
            for command in [&["refresh", "t"][..], &["status", "--json"], &["check"], &["validate"]] {
                output += &format!("{:?}", agent.cli(command));
            }
        }
        output += &(agent.log() + &std::fs::read_to_string(agent.path("metrics")).unwrap());
        assert!(output.contains("cannot renew [secret]") && output.contains("DEBUG"), "{output}");
        assert!(!output.contains(token.split('.').nth(1).unwrap()), "{output}");
    });
}
