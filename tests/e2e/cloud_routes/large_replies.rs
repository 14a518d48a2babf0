//! Memory stays bounded, whatever Resource Manager and Neutron send.

use std::sync::atomic::{AtomicU32, Ordering};

use hostkeel_tests::agent::Agent;
use hostkeel_tests::sandbox;
use hostkeel_tests::server::Response;
use serde_json::json;

use super::PODS;
use super::arm::Arm;
use super::neutron_doubt::cloud;

#[test]
fn no_reply_from_azure_takes_24_mib_of_memory() {
    sandbox::isolated(|| {
        let many = |item: &str, count| vec![item; count].join(",");
        let subnet = |properties| format!(r#"{{"id":"","name":"","properties":{{{properties}}}}}"#);
        let long_route =
            json!({"id": "", "name": "n".repeat(4_000_000), "properties": {"nextHopType": "None"}});
        for (ending, body) in [
            ("/subnets/nodes", subnet(format!(r#""addressPrefixes":[{}]"#, many(r#""a""#, 2_000_000)))),
            ("/subnets/nodes", subnet(format!(r#""ipConfigurations":[{}]"#, many("[]", 190_000)))),
            ("/networkinterfaces", format!(r#"{{"value":[{}]}}"#, many("[]", 190_000))),
            ("/routes", format!(r#"{{"value":[{long_route}],"nextLink":"?page=PAGE"}}"#)),
        ] {
            let (arm, mut page) = (Arm::cluster(), 0);
            arm.meddle(move |request, _| {
                let is_wanted = request.url.path().to_lowercase().ends_with(ending);
                page += 1;
                is_wanted.then(|| Response::new(200, body.replace("PAGE", &page.min(20).to_string())))
            });
            let agent = Agent::running(&arm.config());
            agent.await_reason(PODS, "CheckFailed");
            assert!(agent.peak_data_mib() < 24, "{ending}: {} MiB", agent.peak_data_mib());
        }
    });
}

#[test]
fn ports_that_are_no_next_hop_are_not_kept() {
    sandbox::isolated(|| {
        let pages = AtomicU32::new(0);
        let (_server, mut agent) = cloud(move |_| {
            let page = pages.fetch_add(1, Ordering::SeqCst);
            let pairs: Vec<_> = (1..=254).map(|n| json!({"ip_address": format!("10.0.0.{n}")})).collect();
            let port = json!({"id": "p", "name": "n".repeat(500_000), "network_id": "n", "fixed_ips": pairs});
            let next = (page < 2).then(|| json!({"rel": "next", "href": format!("?marker={page}")}));
            Response::new(200, json!({"ports": [port], "ports_links": next.as_slice()}))
        });
        agent.start();
        agent.await_reason(PODS, "Ok");
        assert!(agent.peak_data_mib() < 24, "{} MiB", agent.peak_data_mib());
    });
}
