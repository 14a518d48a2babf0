//! What real Neutron cannot be made to do, or only with hundreds of ports, from a scripted one.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::sandbox;
use hostkeel_tests::server::{Request, Response, Server};
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use super::{FORCE, PODS, neutron_agent, verdicts};

fn ports(address: &str, marker: Option<&str>) -> Response {
    let port =
        json!({"id": address, "network_id": "n", "fixed_ips": [{"ip_address": address, "subnet_id": "s"}]});
    let next =
        |marker| json!({"rel": "next", "href": format!("http://internal.test/v2.0/ports?marker={marker}")});
    Response::new(200, json!({"ports": [port], "ports_links": marker.map(next).as_slice()}))
}

fn login(request: &Request) -> Response {
    let endpoint = json!({"interface": "public", "url": request.url.join("/").unwrap().as_str()});
    let catalog = json!([{"type": "network", "endpoints": [endpoint]}]);
    let expires_at = (Timestamp::now() + 1.hour()).to_string();
    let token =
        json!({"expires_at": expires_at, "user": {"id": "u"}, "project": {"id": "p"}, "catalog": catalog});
    Response::new(201, json!({"token": token})).with_header("X-Subject-Token", "token")
}

/// A router that never loses a route. `listing` answers for the network's ports, given the marker.
pub fn cloud(listing: impl Fn(Option<&str>) -> Response + Send + Sync + 'static) -> (Server, Agent) {
    let server = Server::start(move |request| {
        let ok = |body: Value| Response::new(200, body);
        let route = |n| json!({"destination": format!("100.96.{n}.0/24"), "nexthop": format!("10.0.0.{n}")});
        match request.url.path() {
            "/v3/auth/tokens" => login(request),
            "/v2.0/subnets/s" => ok(json!({"subnet": {"cidr": "10.0.0.0/24"}})),
            "/v2.0/networks/n" => ok(json!({"network": {"project_id": "p", "shared": false}})),
            "/v2.0/rbac-policies" => ok(json!({"rbac_policies": []})),
            "/v2.0/ports" if request.query("device_id").is_some() => ports("10.0.0.1", None),
            "/v2.0/ports" => listing(request.query("marker").as_deref()),
            _ => ok(json!({"router": {"routes": [route(5), route(6)]}})),
        }
    });
    let auth = "{user_id: u, password: hush, project_id: p";
    let agent =
        neutron_agent(&format!("clouds:\n  c:\n    auth: {auth}, auth_url: '{}/v3'}}\n", server.url), "r");
    (server, agent)
}

#[test]
fn a_port_on_a_later_page_counts_and_a_deletion_is_read_back() {
    sandbox::isolated(|| {
        let (_server, agent) = cloud(|marker| match marker {
            None => ports("10.0.0.1", Some("first")),
            Some(_) => ports("10.0.0.5", None),
        });
        assert_eq!(verdicts(&agent, ["100.96.5.", "100.96.6."]), ["ok", "stale"]);
        let prune = agent.cli(&FORCE);
        assert!(prune.code == 1 && prune.stderr.contains("10.0.0.6 is still there"), "{prune:?}");
    });
}

#[test]
fn a_listing_of_ports_that_fails_is_cut_short_or_is_empty_makes_nothing_stale() {
    sandbox::isolated(|| {
        let empty = Response::new(200, json!({"ports": []}));
        for (first, second, words) in [
            (empty.clone(), empty, "lists no port"),
            (ports("10.0.0.1", Some("first")), Response::new(500, ""), "answers 500"),
            (ports("10.0.0.1", Some("first")), Response::new(403, ""), "get_port"),
            (ports("10.0.0.1", Some("first")), ports("10.0.0.5", Some("first")), "pages repeat"),
        ] {
            let (server, agent) =
                cloud(move |marker| if marker.is_none() { &first } else { &second }.clone());
            let found = agent.check(PODS);
            assert!(found.state == "unknown" && format!("{found:?}").contains(words), "{words}: {found:?}");
            assert_eq!(agent.cli(&FORCE).code, 3);
            assert!(server.requests().iter().all(|request| request.method != "PUT"));
        }
    });
}
