//! A simulator of Azure Resource Manager. Its paths and fields are those of Microsoft's network SDK.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::server::{Request, Response, Server};
use serde_json::{Value, json};

use crate::services::openstack::call;

const AUDIENCE: &str = "https://management.azure.com/";
const GROUP: &str = "/subscriptions/s/resourceGroups/cluster/providers";
const TABLE: &str = "/subscriptions/s/resourceGroups/cluster/providers/Microsoft.Network/routeTables/t";
const SUBNET: &str =
    "/subscriptions/s/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/v/subnets/nodes";
const PAGE_SIZE: usize = 2;

pub type Meddler = Box<dyn FnMut(&Request, &mut World) -> Option<Response> + Send>;

#[derive(Default)]
pub struct World {
    /// By name: prefix, and next hop or its type.
    pub routes: BTreeMap<String, (String, String)>,
    /// By the id of a NIC, load balancer or firewall: its address in the subnet 10.0.0.0/24.
    pub holders: BTreeMap<String, String>,
    /// As Azure does when a subnet has many.
    pub hides_subnet_users: bool,
    /// Routes that are being deleted, and for how many more reads.
    deleting: BTreeMap<String, u32>,
    /// The table and its routes share one etag.
    version: u32,
    meddler: Option<Meddler>,
}

pub struct Arm {
    pub server: Server,
    imds: Imds,
    world: Arc<Mutex<World>>,
}

pub fn nic(name: &str) -> String {
    format!("{GROUP}/Microsoft.Network/networkInterfaces/{name}")
}

pub fn instance(index: u32) -> String {
    format!(
        "{GROUP}/Microsoft.Compute/virtualMachineScaleSets/nodes/virtualMachines/{index}/networkInterfaces/nic"
    )
}

/// A resource in a group that only the subnet leads to.
pub fn elsewhere(kind: &str) -> String {
    format!("/subscriptions/s/resourceGroups/hub/providers/Microsoft.Network/{kind}/x")
}

pub fn error(status: u16, code: &str) -> Response {
    Response::new(status, json!({"error": {"code": code, "message": "See the code."}}))
}

impl Arm {
    /// Three instances of a scale set and one plain VM. `nodeN` has 100.96.N.0/24 via 10.0.0.1N.
    pub fn cluster() -> Self {
        let mut world = World::default();
        for (n, holder) in [instance(0), instance(1), instance(2), nic("master")].into_iter().enumerate() {
            world.holders.insert(holder, format!("10.0.0.1{n}"));
            world.routes.insert(format!("node{n}"), (format!("100.96.{n}.0/24"), format!("10.0.0.1{n}")));
        }
        let world = Arc::new(Mutex::new(world));
        let shared = world.clone();
        let server = Server::start(move |request| shared.lock().unwrap().answer(request));
        Self { server, imds: Imds::caching(3600), world }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    /// Lets `meddler` see each request first, and answer in the simulator's place.
    pub fn meddle(&self, meddler: impl FnMut(&Request, &mut World) -> Option<Response> + Send + 'static) {
        self.world().meddler = Some(Box::new(meddler));
    }

    /// More keys of the section may follow.
    pub fn config(&self) -> String {
        let (token, url) = (self.imds.section_for("arm", AUDIENCE), &self.server.url);
        format!(
            "{token}[cloud_routes.pods]\ntoken = 'arm'\nwithin = '100.96.0.0/11'\nroute_table = '{TABLE}'\narm_url = '{url}'\n"
        )
    }

    /// Does what the cloud controller does for a new node. An `Err` is ARM's error code.
    pub fn put_route(&self, name: &str, prefix: &str, hop: &str) -> Result<(), Value> {
        let body = json!({"properties": {"addressPrefix": prefix, "nextHopType": "VirtualAppliance", "nextHopIpAddress": hop}});
        match call(
            "PUT",
            &format!("{}{TABLE}/routes/{name}?api-version=2025-05-01", self.server.url),
            "-",
            Some(body),
        ) {
            (201, _) => Ok(()),
            (_, reply) => Err(reply["error"]["code"].clone()),
        }
    }

    pub fn deletions(&self) -> Vec<String> {
        let requests = self.server.requests().into_iter().filter(|request| request.method == "DELETE");
        requests.map(|request| request.url.path().rsplit('/').next().unwrap().to_owned()).collect()
    }
}

impl World {
    fn answer(&mut self, request: &Request) -> Response {
        if let Some(mut meddler) = self.meddler.take() {
            let response = meddler(request, self);
            self.meddler = Some(meddler);
            if let Some(response) = response {
                return response;
            }
        }
        let path = request.url.path().to_lowercase();
        let route = path.strip_prefix(&format!("{TABLE}/routes/").to_lowercase());
        let token = request.header("authorization").and_then(|header| header.strip_prefix("Bearer "));
        let is_ours = token.and_then(imds::claims).is_some_and(|claims| claims["aud"] == AUDIENCE);
        match (request.method.as_str(), route) {
            _ if request.query("api-version").is_none() => error(400, "MissingApiVersionParameter"),
            ("PUT", Some(name)) => self.put(name, &request.json()["properties"]),
            _ if !is_ours => error(401, "InvalidAuthenticationTokenAudience"),
            ("DELETE", Some(name)) => self.delete(name, request),
            ("GET", Some(name)) => self.get(name),
            ("GET", None) => self.read(&path, request),
            _ => error(405, "MethodNotAllowed"),
        }
    }

    fn put(&mut self, name: &str, properties: &Value) -> Response {
        let [prefix, hop] =
            ["addressPrefix", "nextHopIpAddress"].map(|key| properties[key].as_str().unwrap().to_owned());
        if self.routes.iter().any(|(other, (taken, _))| other != name && *taken == prefix) {
            return error(400, "RouteConflict");
        }
        self.routes.insert(name.into(), (prefix, hop));
        self.version += 1;
        Response::new(201, self.route(name))
    }

    fn delete(&mut self, name: &str, request: &Request) -> Response {
        if request.header("if-match").is_some_and(|etag| etag != self.etag()) {
            return error(412, "PreconditionFailed");
        }
        if !self.deleting.is_empty() {
            return error(409, "AnotherOperationInProgress");
        }
        self.deleting.insert(name.into(), 1);
        self.version += 1;
        let operation =
            request.url.join("/subscriptions/s/providers/Microsoft.Network/locations/l/operations/1");
        Response::new(202, "")
            .with_header("Azure-AsyncOperation", operation.unwrap())
            .with_header("Retry-After", 1)
    }

    fn get(&mut self, name: &str) -> Response {
        match self.deleting.remove(name) {
            Some(0) => drop(self.routes.remove(name)),
            Some(reads) => drop(self.deleting.insert(name.into(), reads - 1)),
            None => {}
        }
        if self.routes.contains_key(name) {
            Response::new(200, self.route(name))
        } else {
            error(404, "NotFound")
        }
    }

    fn read(&self, path: &str, request: &Request) -> Response {
        let is = |id: &str| id.eq_ignore_ascii_case(path);
        let collection = path.rsplit('/').next().unwrap();
        if is(TABLE) {
            Response::new(200, json!({"id": TABLE, "name": "t", "properties": {"subnets": [{"id": SUBNET}]}}))
        } else if is(SUBNET) {
            // ARM gives these ids in upper case.
            let users: Vec<_> =
                self.holders.keys().map(|id| json!({"id": configuration_id(id).to_uppercase()})).collect();
            let mut properties = json!({"addressPrefix": "10.0.0.0/24", "delegations": []});
            if !self.hides_subnet_users {
                properties["ipConfigurations"] = users.into();
            }
            Response::new(200, json!({"id": SUBNET, "name": "nodes", "properties": properties}))
        } else if let Some(id) = self.holders.keys().find(|id| is(id)) {
            Response::new(200, self.holder(id))
        } else if is(&format!("{TABLE}/routes")) {
            page(request, self.routes.keys().map(|name| self.route(name)).collect())
        } else if collection == "virtualmachinescalesets" {
            page(
                request,
                vec![
                    json!({"id": format!("{path}/nodes"), "name": "nodes", "properties": {"orchestrationMode": "Uniform"}}),
                ],
            )
        } else if ["networkinterfaces", "loadbalancers"].contains(&collection) {
            let of_scale_set = path.contains("microsoft.compute");
            if of_scale_set && request.query("api-version").unwrap() != "2018-10-01" {
                return error(400, "InvalidApiVersionParameter");
            }
            let parent = if of_scale_set { path.trim_end_matches(collection) } else { path };
            let members = self.holders.keys().filter(|id| id.to_lowercase().starts_with(parent));
            page(request, members.map(|id| self.holder(id)).collect())
        } else {
            error(404, "ResourceNotFound")
        }
    }

    fn etag(&self) -> String {
        format!("W/\"{}\"", self.version)
    }

    fn route(&self, name: &str) -> Value {
        let (prefix, hop) = &self.routes[name];
        let properties = match hop.as_str() {
            "None" => json!({"addressPrefix": prefix, "nextHopType": hop}),
            _ => json!({"addressPrefix": prefix, "nextHopType": "VirtualAppliance", "nextHopIpAddress": hop}),
        };
        json!({"id": format!("{TABLE}/routes/{name}"), "name": name, "etag": self.etag(), "properties": properties})
    }

    fn holder(&self, id: &str) -> Value {
        let properties = json!({"privateIPAddress": self.holders[id], "subnet": {"id": SUBNET}});
        let configurations = json!([{"id": configuration_id(id), "properties": properties}]);
        json!({"id": id, "name": id.rsplit('/').next(), "properties": {configurations_key(id): configurations}})
    }
}

fn configurations_key(id: &str) -> &'static str {
    if id.contains("loadBalancers") { "frontendIPConfigurations" } else { "ipConfigurations" }
}

fn configuration_id(id: &str) -> String {
    format!("{id}/{}/primary", configurations_key(id))
}

fn page(request: &Request, all: Vec<Value>) -> Response {
    let start = request.query("$skiptoken").map_or(0, |token| token.parse().unwrap());
    let end = all.len().min(start + PAGE_SIZE);
    let mut next = request.url.clone();
    next.set_query(Some(&format!("api-version={}&$skiptoken={end}", request.query("api-version").unwrap())));
    Response::new(
        200,
        json!({"value": all[start..end], "nextLink": (end < all.len()).then_some(next.as_str())}),
    )
}
