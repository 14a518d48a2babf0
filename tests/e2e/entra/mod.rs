//! Service principals, against the Entra ID simulator.

mod changes;
mod endpoint;
mod expiry;
mod logins;
mod refusals;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::entra::{CLIENT, Entra, TENANT};
use serde_json::{Value, json};

const SUBJECT: &str = "token:t";
pub const FROM_FILE: &str = "credentials = 'azure.json'\n";

/// `[token.NAME]` for Azure Storage, with no identity yet.
fn section(entra: &Entra, name: &str) -> String {
    let url = &entra.server.url;
    format!(
        "[token.{name}]\nissuer = 'azure'\nresource = 'https://storage.azure.com/'\nauthority = '{url}'\nca = 'ca.pem'\n"
    )
}

/// An agent, not yet started, whose `[token.t]` has these keys too.
pub fn agent(entra: &Entra, keys: &str) -> Agent {
    let agent = Agent::new(&(section(entra, "t") + keys));
    agent.write("ca.pem", &entra.ca);
    agent
}

fn by_keys(proof: &str) -> String {
    format!("tenant_id = '{TENANT}'\nclient_id = '{CLIENT}'\n{proof}\n")
}

/// Writes an azure.json for the simulator's application, with these fields too.
fn write_azure_json(agent: &Agent, fields: Value) {
    let mut file = json!({"cloud": "AzurePublicCloud", "tenantId": TENANT, "aadClientId": CLIENT});
    file.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    agent.write("azure.json", format!("{file:#}"));
}

pub fn write_secret(agent: &Agent, secret: &str) {
    write_azure_json(agent, json!({"aadClientSecret": secret}));
}
