//! Against real Neutron. It answers one request at a time, so these tests have the rig to themselves.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::kubeadm;
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox;
use serde_json::{Value, json};

use super::{APPLY, FORCE, PODS, neutron_agent, verdicts};
use crate::kubernetes::{add_node, kubectl};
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
}

fn agent(account: &Account, router: &str) -> Agent {
    neutron_agent(&account.clouds_yaml(KEYSTONE), router)
}

#[test]
fn a_deleted_port_makes_its_route_stale_and_the_prune_takes_only_that() {
    sandbox::alone_with_openstack(|| {
        let cluster = Cluster::create();
        let doomed = cluster.port(&cluster.token, "10.0.0.10", &[]);
        cluster.port(&cluster.token, "10.0.0.11", &["10.0.0.50", "0.0.0.0/0"]);
        let kept =
            [["100.96.5.0/24", "10.0.0.11"], ["100.96.6.0/24", "10.0.0.50"], ["172.16.0.0/24", "10.0.0.99"]];
        cluster.set_routes(&[&kept[..], &[["100.96.5.0/24", "10.0.0.10"]]].concat());
        let mut agent = agent(&cluster.account, &cluster.router);
        let routes = ["100.96.5.0/24 via 10.0.0.10", "100.96.5.0/24 via 10.0.0.11", "100.96.6.", "172.16."];
        assert_eq!(verdicts(&agent, routes), ["conflicting", "conflicting", "ok", "ignored"]);
        assert_eq!(agent.check(PODS).reason, "ConflictingRoutes");

        must("DELETE", &format!("{NEUTRON}/v2.0/ports/{doomed}"), &cluster.token, None);
        agent.start();
        assert!(agent.await_reason(PODS, "StaleRoute").message.contains("100.96.5.0/24 via 10.0.0.10"));

        let log = agent.cli(&["routes", "prune", "pods", "--apply"]).success();
        let undo = "openstack router add route --route destination=100.96.5.0/24,gateway=10.0.0.10";
        assert!(log.contains(&format!("{undo} {}\n", cluster.router)), "{log}");
        assert_eq!(cluster.routes(), kept);
        // The prune makes the daemon look again.
        agent.await_reason(PODS, "Ok");

        let clouds = agent.path("clouds.yaml");
        shell(&format!("OS_CLIENT_CONFIG_FILE={} OS_CLOUD=test {undo} {}", clouds.display(), cluster.router));
        assert!(cluster.routes().contains(&["100.96.5.0/24", "10.0.0.10"].map(String::from)));
    });
}

#[test]
fn on_a_shared_network_only_an_admin_can_call_a_route_stale() {
    sandbox::alone_with_openstack(|| {
        let (cluster, admin) = (Cluster::create(), admin_token());
        cluster.set_routes(&[["100.96.5.0/24", "10.0.0.10"]]);
        let network = format!("{NEUTRON}/v2.0/networks/{}", cluster.network);
        must("PUT", &network, &admin, Some(json!({"network": {"shared": true}})));
        let found = agent(&cluster.account, &cluster.router).check(PODS);
        assert!(found.state == "unknown" && found.message.contains("is shared"), "{found:?}");

        let as_admin = Account { name: "admin".into(), password: "rig-password".into(), ..cluster.account };
        let found = agent(&as_admin, &cluster.router).check(PODS);
        assert_eq!(found.reason, "StaleRoute", "{found:?}");
    });
}

#[test]
fn a_network_that_is_shared_with_one_project_proves_nothing() {
    sandbox::alone_with_openstack(|| {
        let (cluster, guest) = (Cluster::create(), Account::create());
        let policy = json!({"rbac_policy": {"object_type": "network", "object_id": cluster.network,
            "action": "access_as_shared", "target_tenant": guest.project_id}});
        must("POST", &format!("{NEUTRON}/v2.0/rbac-policies"), &cluster.token, Some(policy));
        cluster.set_routes(&[["100.96.5.0/24", "10.0.0.10"]]);
        let agent = agent(&cluster.account, &cluster.router);
        let found = agent.check(PODS);
        assert!(found.state == "unknown" && found.message.contains("RBAC"), "{found:?}");
        assert_eq!(agent.cli(&FORCE).code, 3);
        assert_eq!(cluster.routes().len(), 1);
    });
}

/// Incident D, with a real API server too.
#[test]
fn a_missing_route_and_a_reused_address_are_raised_and_cleared() {
    sandbox::alone_with_openstack(|| {
        let (cloud, kubernetes) = (Cluster::create(), kubeadm::Cluster::start(kubeadm::Options::default()));
        let routes =
            [["100.96.1.0/24", "10.0.0.11"], ["100.96.2.0/24", "10.0.0.12"], ["100.96.3.0/24", "10.0.0.12"]];
        for (name, [prefix, address]) in ["a", "b"].into_iter().zip(routes) {
            cloud.port(&cloud.token, address, &[]);
            add_node(&kubernetes, name, prefix, address);
        }
        cloud.set_routes(&routes[..1]);
        let mut agent = agent(&cloud.account, &cloud.router);
        let config = std::fs::read_to_string(agent.path("hostkeel.toml")).unwrap();
        let kubeconfig = kubernetes.nodes[0].file("controller-manager.conf");
        agent.configure(&format!(
            "{config}\nnodes = true\nevery = '2s'\n[kubernetes]\nkubeconfig = {kubeconfig:?}"
        ));
        agent.start();
        assert_eq!(
            agent.await_reason(PODS, "RouteMissing").message,
            "no route leads to 100.96.2.0/24 on the Node b"
        );
        cloud.set_routes(&routes[..2]);
        agent.await_reason(PODS, "Ok");

        kubectl(&kubernetes, "delete node b");
        add_node(&kubernetes, "c", routes[2][0], routes[2][1]);
        cloud.set_routes(&routes);
        assert!(agent.await_reason(PODS, "StaleRoute").message.contains("10.0.0.12 is now the Node c"));
        agent.cli(&APPLY).success();
        assert_eq!(cloud.routes(), [routes[0], routes[2]]);
        agent.await_reason(PODS, "Ok");
    });
}
