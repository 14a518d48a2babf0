//! Listings that cannot be trusted, and throttling.

use std::time::Duration;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::sandbox;
use hostkeel_tests::server::{Response, Server};
use serde_json::json;

use super::PODS;
use super::arm::{Arm, error, instance};

#[test]
fn a_listing_that_fails_is_cut_short_or_is_empty_makes_nothing_stale() {
    sandbox::isolated(|| {
        let stranger = Server::start(|_| Response::new(200, json!({"value": []})));
        let page = |next: &str| Response::new(200, json!({"value": [], "nextLink": next}));
        for (ending, response, words) in [
            ("/networkinterfaces", error(500, "InternalServerError"), "500"),
            ("/loadbalancers", error(403, "AuthorizationFailed"), "Microsoft.Network/loadBalancers/read"),
            ("/networkinterfaces", page(""), "no NIC"),
            ("/nodes/networkinterfaces", page(""), "no listing gives the address"),
            ("/networkinterfaces", page(&stranger.url), "another server"),
            ("/networkinterfaces", page("?api-version=1"), "pages repeat"),
            ("/networkinterfaces", Response::new(200, "{}"), "unexpected shape"),
            ("/networkinterfaces", Response::new(200, r#"{"value": ["#), "other than JSON"),
            ("/routes", Response::new(200, json!({"value": vec![json!({}); 30_001]})), "beyond the limit"),
            ("/routetables/t", Response::new(200, "{}"), "unexpected shape"),
        ] {
            let arm = Arm::cluster();
            arm.world().holders.remove(&instance(0));
            arm.meddle(move |request, _| {
                request.url.path().to_lowercase().ends_with(ending).then(|| response.clone())
            });
            let agent = Agent::new(&arm.config());
            let found = agent.check(PODS);
            assert!(found.state == "unknown" && format!("{found:?}").contains(words), "{words}: {found:?}");
            assert_eq!(agent.cli(&["routes", "prune", "pods", "--apply", "--force"]).code, 3);
            assert!(arm.deletions().is_empty());
        }
        assert!(stranger.requests().is_empty());
    });
}

#[test]
fn a_short_throttle_is_waited_out() {
    sandbox::isolated(|| {
        let (arm, mut first) = (Arm::cluster(), true);
        arm.meddle(move |_, _| {
            std::mem::take(&mut first).then(|| error(429, "TooManyRequests").with_header("Retry-After", 2))
        });
        assert_eq!(Agent::new(&arm.config()).check(PODS).reason, "Ok");
        let requests = arm.server.requests();
        assert!(requests[1].at - requests[0].at >= Duration::from_secs(2));
    });
}

#[test]
fn a_long_throttle_is_unknown_and_obeyed() {
    sandbox::isolated(|| {
        let (arm, mut first) = (Arm::cluster(), true);
        arm.meddle(move |_, _| {
            std::mem::take(&mut first).then(|| error(429, "TooManyRequests").with_header("Retry-After", 16))
        });
        let agent = Agent::running(&(arm.config() + "every = '100ms'"));
        agent.await_reason(PODS, "Ok");
        assert!(agent.log().contains("answers 429"));
        let requests = arm.server.requests();
        assert!(requests[1].at - requests[0].at >= Duration::from_secs(16));
    });
}
