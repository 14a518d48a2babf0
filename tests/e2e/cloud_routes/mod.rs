//! `[cloud_routes.NAME]` and `hostkeel routes`, against real Neutron and a simulator of ARM.

pub mod arm;
mod azure;
mod azure_doubt;
mod azure_nodes;
mod azure_prune;
mod large_replies;
mod neutron;
mod neutron_doubt;

use hostkeel_tests::agent::Agent;

const PODS: &str = "cloud_routes:pods";
const APPLY: [&str; 4] = ["routes", "prune", "pods", "--apply"];
const FORCE: [&str; 5] = ["routes", "prune", "pods", "--apply", "--force"];

fn neutron_agent(clouds_yaml: &str, router: &str) -> Agent {
    let agent = Agent::new(&format!(
        "[token.os]\nissuer = 'keystone'\ncredentials = 'clouds.yaml'\n\
         [cloud_routes.pods]\ntoken = 'os'\nwithin = '100.96.0.0/11'\nrouter = '{router}'\ngrace = '0s'"
    ));
    agent.write("clouds.yaml", clouds_yaml);
    agent
}

/// The verdict that `routes list` gives the route that begins with these words.
#[track_caller]
fn verdicts<const N: usize>(agent: &Agent, routes: [&str; N]) -> [String; N] {
    let listing = agent.cli(&["routes", "list", "--json"]).json();
    routes.map(|route| {
        let mut rows = listing["routes"].as_array().unwrap().iter();
        let row = rows.find(|row| row["route"].as_str().unwrap().starts_with(route));
        row.unwrap_or_else(|| panic!("no {route} in {listing}"))["verdict"].as_str().unwrap().to_owned()
    })
}
