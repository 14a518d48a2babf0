//! What the agent asks of IMDS, and what it makes of the answers.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::thread;
use std::time::Duration;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::{self, Behaviour, Imds};
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::server::{Response, Server};
use serde_json::{Value, json};

#[test]
fn each_identity_is_asked_for_at_imds_whatever_the_environment_says() {
    isolated(|| {
        let (imds, elsewhere) = (Imds::caching(3600), Server::start(|_| Response::new(500, "")));
        let identities = [
            ("system", ""),
            ("client", "client_id = 'c'"),
            ("object", "object_id = 'o'"),
            ("resource", "resource_id = '/r&x=y'"),
        ];
        let mut agent = Agent::new(&identities.map(|(name, key)| imds.section(name) + key).join("\n"));
        for variable in [
            "http_proxy",
            "HTTP_PROXY",
            "all_proxy",
            "IDENTITY_ENDPOINT",
            "IDENTITY_HEADER",
            "MSI_ENDPOINT",
            "MSI_SECRET",
        ] {
            agent.set_env(variable, &elsewhere.url);
        }
        agent.set_env("SSL_CERT_FILE", "/no/certificates");
        agent.start();
        let named = identities.map(|(name, _)| imds::claims(&agent.token(name)).unwrap()["appid"].clone());
        assert_eq!(named, [Value::Null, json!("c"), json!("o"), json!("/r&x=y")]);
        assert!(elsewhere.requests().is_empty());
    });
}

#[test]
fn a_useless_reply_is_a_failed_fetch_and_the_files_stay() {
    isolated(|| {
        let (imds, elsewhere) = (Imds::caching(3600), Server::start(|_| Response::new(200, "")));
        let agent = Agent::running(&imds.section("t"));
        let token = agent.token("t");
        let rows = [
            (Response::new(200, json!({"access_token": "", "expires_in": "60"})), "empty"),
            (Response::new(200, json!({"access_token": "old", "expires_on": "1000"})), "expired"),
            (
                Response::new(200, json!({"access_token": "opaque", "expires_on": "soon"})),
                "expiry cannot be read",
            ),
            (Response::new(200, "<html>Sign in</html>"), "other than JSON"),
            (Response::new(200, "[".repeat(100_000)), "limit of 128 levels"),
            (Response::new(307, "").with_header("Location", &elsewhere.url), "never followed"),
            (imds::error(410, "IMDS is going through updates"), "410: IMDS is going through updates"),
            (Response::Close, "cannot reach IMDS"),
            (Response::Flood, "limit of 1 MiB"),
            (Response::Drip, "did not answer within 10s"),
            (Response::Hang, "did not answer within 10s"),
        ];
        for (reply, cause) in rows {
            imds.set_fault(Some(reply));
            let refresh = agent.cli(&["refresh", "t"]);
            assert!(refresh.code == 1 && refresh.stderr.contains(cause), "{cause}: {refresh:?}");
            assert_eq!(agent.condition("token:t").unwrap().reason, "RefreshFailing");
            assert_eq!(agent.token("t"), token);
            imds.set_fault(None);
            agent.cli(&["refresh", "t"]).success();
        }
        assert!(elsewhere.requests().is_empty());
    });
}

#[test]
fn a_refused_identity_is_tried_with_growing_gaps_until_it_clears() {
    isolated(|| {
        let imds = Imds::caching(3600);
        imds.set_fault(Some(imds::error(400, "Multiple user assigned identities exist")));
        let agent = Agent::running(&imds.section("t"));
        let rejected = agent.await_reason("token:t", "Rejected");
        assert!(
            rejected.message.contains("Multiple user") && rejected.hint.contains("client_id"),
            "{rejected:?}"
        );
        assert!(agent.path("run/tokens/t").is_dir());
        imds.set_fault(Some(Response::new(429, "")));
        agent.await_reason("token:t", "Missing");
        imds.set_fault(Some(Response::new(429, "").with_header("Retry-After", 6)));
        let told_to_wait = imds.server.requests().len();
        // A request is counted before it is answered, so only the next shows that it met the fault.
        hostkeel_tests::wait::until("it asks twice more", || imds.server.requests().len() > told_to_wait + 1);
        imds.set_fault(None);
        agent.await_reason("token:t", "Ok");
        let gaps: Vec<_> =
            imds.server.requests().windows(2).map(|pair| (pair[1].at - pair[0].at).as_secs_f32()).collect();
        assert!(gaps[0] >= 0.8 && gaps[1] >= 1.6 && gaps[told_to_wait] >= 6.0, "{gaps:?}");
    });
}

#[test]
fn the_same_token_again_is_a_success_with_no_rewrite() {
    isolated(|| {
        let imds = Imds::caching(86400);
        let agent = Agent::running(&imds.section("t"));
        agent.await_reason("token:t", "Ok");
        let inodes =
            || ["token", "token.json"].map(|file| fs::metadata(agent.token_file("t", file)).unwrap().ino());
        let before = inodes();
        assert!(agent.cli(&["refresh", "t"]).success().contains("unchanged"));
        assert_eq!((inodes(), imds.server.requests().len()), (before, 2));
        imds.change(|behaviour| behaviour.renew_before = i64::MAX);
        assert!(agent.cli(&["refresh", "t"]).success().contains(" changed"));
    });
}

#[test]
fn a_clock_that_is_two_hours_off_warns_and_tokens_still_rotate() {
    isolated(|| {
        for (skew, side) in [(7200, "2h behind"), (-7200, "2h ahead")] {
            let imds = Imds::start(Behaviour { lifetime: 10, renew_before: i64::MAX, skew, fault: None });
            let agent = Agent::running(&imds.section("t"));
            assert!(agent.await_reason("token:t", "ClockSkew").message.contains(side));
            agent.next_token("t", &agent.token("t"));
            assert!(imds::claims(&agent.cli(&["token", "t"]).success()).is_some());
        }
    });
}

#[test]
fn many_tokens_and_callers_stay_within_the_limits_of_imds() {
    isolated(|| {
        let slow = Server::start(|_| {
            thread::sleep(Duration::from_millis(50));
            Response::new(200, json!({"access_token": fastrand::u64(..).to_string(), "expires_in": "3600"}))
        });
        let section =
            |n| format!("[token.t{n}]\nissuer = 'azure'\nresource = 'r{n}'\nimds_url = '{}'\n", slow.url);
        let agent = Agent::running(&(0..30).map(section).collect::<String>());
        thread::scope(|scope| {
            for n in 0..12 {
                let agent = &agent;
                scope.spawn(move || {
                    agent.cli(&if n < 2 { ["check", "token"] } else { ["refresh", "t1"] }).success()
                });
            }
        });
        agent.cli(&["wait", "token"]).success();
        let mut times: Vec<_> = slow.requests().iter().map(|request| request.at).collect();
        times.sort();
        assert!(times.len() > 30);
        assert!(times.windows(21).all(|run| run[20] - run[0] > Duration::from_secs(1)));
        assert!(times.windows(6).all(|run| run[5] - run[0] > Duration::from_millis(50)));
    });
}
