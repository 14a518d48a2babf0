//! For the same clouds.yaml, the request and the chosen endpoint are openstacksdk's.

use hostkeel_tests::agent::repository;
use hostkeel_tests::server::{Response, Server};

use super::*;

/// `URL` stands for the simulator. Each cloud has a path prefix of its own, which is its name.
const CLOUDS: &str = r##"
shared: &shared {username: u, password: "p \"#\u00e9", user_domain_name: ud}
clouds:
  names:
    auth: {auth_url: URL/names, username: u, password: p, project_name: n, user_domain_name: ud, project_domain_id: pd}
    region_name: two
  ids:
    auth_type: v3password
    auth: {auth_url: URL/ids/v3/, user_id: u, password: p, project_id: n, project_name: other, project_domain_id: d}
    region_name: one
    interface: internal
  both:
    auth:
      {auth_url: URL/both/v3, username: u, password: p, project_name: n,
       user_domain_id: a, user_domain_name: b, project_domain_id: c, project_domain_name: d}
    region_name: one
  plain:
    auth: {auth_url: URL/plain, username: u, password: p, tenant_name: n, domain_name: d}
    region_name: two
    endpoint_type: admin
  fallback:
    auth: {auth_url: URL/fallback, username: u, password: p, project_name: n, default_domain_id: dd}
    region_name: one
  dashes:
    auth: {auth-url: URL/dashes, user-id: u, password: p, project-id: n}
    region-name: two
  outside:
    auth: {auth_url: URL/outside, user_id: u, password: p}
    project_id: n
    region_name: one
  domain:
    auth: {<<: *shared, auth_url: URL/domain, domain_id: d}
    region_name: one
  system:
    auth: {<<: *shared, auth_url: URL/system, system_scope: all}
    region_name: one
  trust:
    auth: {<<: *shared, username: own, auth_url: URL/trust, trust_id: t}
    region_name: one
  unscoped:
    auth: {<<: *shared, auth_url: URL/unscoped}
    region_name: one
  application:
    auth_type: v3applicationcredential
    auth: {auth_url: URL/application/v3, application_credential_id: a, application_credential_secret: s}
    region_name: one
  named:
    auth_type: v3applicationcredential
    auth:
      {auth_url: URL/named/v3, application_credential_name: a, application_credential_secret: s,
       username: u, user_domain_id: ud}
    region_name: one
  merged:
    profile: vendor
    auth: {username: u, password: overridden, project_id: n}
    regions: [two, one]
  regional:
    auth: {auth_url: URL/wrong, user_id: u, password: p, project_id: n}
    regions:
    - name: one
      values: {interface: internal, auth: {auth_url: URL/regional, project_id: other}}
  conflict:
    auth: {auth_url: URL/conflict, user_id: u, password: p, project_id: n}
    region_name: two
    regions: [one, two]
"##;
const SECURE: &str = "clouds: {merged: {auth: {password: p}}}";
const PUBLIC: &str = "public-clouds: {vendor: {interface: admin, auth: {auth_url: 'URL/merged/{region_name}', user_domain_id: ud}}}";

fn keystone() -> Server {
    Server::start(|request| {
        if request.method == "POST" {
            return simulator::issue("t", simulator::token_body());
        }
        let root = request.url.as_str().trim_end_matches('/').trim_end_matches("/v3");
        let links = json!([{"rel": "self", "href": format!("{root}/v3/")}]);
        Response::new(200, json!({"version": {"id": "v3.14", "status": "stable", "links": links}}))
    })
}

fn sorted_logins(keystone: &Server) -> Vec<String> {
    let describe = |login: hostkeel_tests::server::Request| format!("{} {}", login.url.path(), login.json());
    let mut logins: Vec<_> = simulator::logins(keystone).into_iter().map(describe).collect();
    logins.sort();
    logins
}

#[test]
fn the_request_and_the_endpoint_agree_with_openstacksdk() {
    sandbox::isolated(|| {
        let names = CLOUDS.lines().filter_map(|line| line.strip_prefix("  ")?.strip_suffix(':'));
        let names: Vec<_> = names.filter(|name| !name.starts_with(' ')).collect();
        let config: String = names
            .iter()
            .map(|name| {
                format!(
                    "[token.{name}]\nissuer = 'keystone'\ncredentials = 'clouds.yaml'\ncloud = '{name}'\n"
                )
            })
            .collect();
        let (mut agent, theirs, ours) = (Agent::new(&config), keystone(), keystone());
        let point_at = |keystone: &Server| {
            for (file, text) in
                [("clouds.yaml", CLOUDS), ("secure.yaml", SECURE), ("clouds-public.yaml", PUBLIC)]
            {
                agent.write(file, text.replace("URL", &keystone.url));
            }
        };

        point_at(&theirs);
        let mut python = Command::new("/usr/bin/python3");
        python.arg(repository("tests/e2e/keystone/sdk.py")).args(&names).current_dir(agent.path(""));
        let endpoints = Output::of(&mut python).json();

        point_at(&ours);
        agent.start();
        for name in &names {
            assert_eq!(published(&agent, name)["storage_url"], endpoints[name], "{name}");
        }
        let (ours, theirs) = (sorted_logins(&ours), sorted_logins(&theirs));
        assert_eq!((ours.len(), theirs.len()), (16, 16));
        let differing: Vec<_> = ours.iter().zip(&theirs).filter(|(our, their)| our != their).collect();
        assert!(differing.is_empty(), "{differing:#?}");
    });
}
