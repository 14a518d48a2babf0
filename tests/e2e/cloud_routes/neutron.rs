//! Against real Neutron.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::sandbox;
use serde_json::{Value, json};

use super::{PODS, verdicts};
use crate::services::openstack::{Account, KEYSTONE, NEUTRON, admin_token, must};

/// A router on a subnet 10.0.0.0/24, all of one new project.
struct Cluster {
    account: Account,
    token: String,
    network: String,
    router: String,
}

fn create(token: &str, kind: &str, fields: Value) -> String {
    let reply = must("POST", &format!("{NEUTRON}/v2.0/{kind}s"), token, Some(json!({kind: fields})));
    reply[kind]["id"].as_str().unwrap().to_owned()
}

impl Cluster {
    fn create() -> Self {
        let account = Account::create();
        let token = account.token();
        let (network, router) = (create(&token, "network", json!({})), create(&token, "router", json!({})));
        let subnet =
            json!({"network_id": network, "cidr": "10.0.0.0/24", "ip_version": 4, "enable_dhcp": false});
        let subnet = create(&token, "subnet", subnet);
        let cluster = Self { account, token, network, router };
        cluster.call("PUT", "/add_router_interface", Some(json!({"subnet_id": subnet})));
        cluster
    }

    fn call(&self, method: &str, action: &str, body: Option<Value>) -> Value {
        must(method, &format!("{NEUTRON}/v2.0/routers/{}{action}", self.router), &self.token, body)
    }

    fn port(&self, token: &str, address: &str, pairs: &[&str]) -> String {
        let pairs: Vec<_> = pairs.iter().map(|pair| json!({"ip_address": pair})).collect();
        let port = json!({"network_id": self.network, "fixed_ips": [{"ip_address": address}], "allowed_address_pairs": pairs});
        create(token, "port", port)
    }

    fn set_routes(&self, routes: &[[&str; 2]]) {
        let routes: Vec<_> =
            routes.iter().map(|[to, hop]| json!({"destination": to, "nexthop": hop})).collect();
        self.call("PUT", "", Some(json!({"router": {"routes": routes}})));
    }

    fn routes(&self) -> Vec<[String; 2]> {
        let router = self.call("GET", "", None);
        let pair =
            |route: &Value| ["destination", "nexthop"].map(|key| route[key].as_str().unwrap().to_owned());
        let mut routes: Vec<_> = router["router"]["routes"].as_array().unwrap().iter().map(pair).collect();
        routes.sort();
        routes
    }

    fn agent(&self, account: &Account) -> Agent {
        let agent = Agent::new(&format!(
            "[token.os]\nissuer = 'keystone'\ncredentials = 'clouds.yaml'\n\
             [cloud_routes.pods]\ntoken = 'os'\nwithin = '100.96.0.0/11'\nrouter = '{}'\nevery = '3s'\ngrace = '1s'",
            self.router
        ));
        agent.write("clouds.yaml", account.clouds_yaml(KEYSTONE));
        agent
    }
}

#[test]
fn a_deleted_port_makes_its_route_stale_and_the_prune_takes_only_that() {
    sandbox::with_openstack(|| {
        let cluster = Cluster::create();
        let doomed = cluster.port(&cluster.token, "10.0.0.10", &[]);
        cluster.port(&cluster.token, "10.0.0.11", &["10.0.0.50", "0.0.0.0/0"]);
        let kept =
            [["100.96.5.0/24", "10.0.0.11"], ["100.96.6.0/24", "10.0.0.50"], ["172.16.0.0/24", "10.0.0.99"]];
        cluster.set_routes(&[&kept[..], &[["100.96.5.0/24", "10.0.0.10"]]].concat());
        let mut agent = cluster.agent(&cluster.account);
        agent.start();
        agent.await_reason(PODS, "Ok");

        must("DELETE", &format!("{NEUTRON}/v2.0/ports/{doomed}"), &cluster.token, None);
        assert!(agent.await_reason(PODS, "StaleRoute").message.contains("100.96.5.0/24 via 10.0.0.10"));
        let routes = ["100.96.5.0/24 via 10.0.0.10", "100.96.5.0/24 via 10.0.0.11", "100.96.6.", "172.16."];
        assert_eq!(verdicts(&agent, routes), ["stale", "ok", "ok", "ignored"]);
        assert_eq!(cluster.routes().len(), 4);

        let log = agent.cli(&["routes", "prune", "pods", "--apply"]).success();
        let undo = "openstack router add route --route destination=100.96.5.0/24,gateway=10.0.0.10";
        assert!(log.contains(&format!("{undo} {}\n", cluster.router)), "{log}");
        assert_eq!(cluster.routes(), kept);
        agent.await_reason(PODS, "Ok");
    });
}

#[test]
fn on_a_shared_network_only_an_admin_can_call_a_route_stale() {
    sandbox::with_openstack(|| {
        let (cluster, admin) = (Cluster::create(), admin_token());
        cluster.set_routes(&[["100.96.5.0/24", "10.0.0.10"]]);
        let network = format!("{NEUTRON}/v2.0/networks/{}", cluster.network);
        must("PUT", &network, &admin, Some(json!({"network": {"shared": true}})));
        let agent = cluster.agent(&cluster.account);
        let found = agent.check(PODS);
        assert!(found.state == "unknown" && found.message.contains("is shared"), "{found:?}");
        assert_eq!(agent.cli(&["routes", "prune", "pods", "--apply", "--force"]).code, 3);
        assert_eq!(cluster.routes().len(), 1);

        let as_admin = Account { name: "admin".into(), password: "rig-password".into(), ..Account::create() };
        assert_eq!(cluster.agent(&as_admin).check(PODS).reason, "StaleRoute");
    });
}

#[test]
fn another_projects_router_is_unknown_with_the_rights_named() {
    sandbox::with_openstack(|| {
        let found = Cluster::create().agent(&Account::create()).check(PODS);
        assert!(found.state == "unknown" && found.hint.contains("get_router"), "{found:?}");
    });
}
