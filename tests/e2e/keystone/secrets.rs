//! No secret reaches any output, on any path of failure.

use hostkeel_tests::process::shell;
use hostkeel_tests::server::{Request, Response};

use super::*;

const MARKER: &str = "MARKER";

/// Fails as the first part of the path says, and echoes all that it was sent.
fn echo(request: &Request) -> Response {
    let sent = String::from_utf8_lossy(&request.body);
    match request.url.path().split('/').nth(1).unwrap() {
        "good" => simulator::issue("token-MARKER", simulator::token_body()),
        "html" => Response::new(502, sent),
        "shape" => simulator::issue("token-MARKER", json!({"expires_at": sent, "catalog": sent})),
        "time" => simulator::issue("token-MARKER", json!({"expires_at": sent})),
        "moved" => simulator::refuse(307, &sent).with_header("Location", "/MARKER"),
        "receipt" => simulator::refuse(401, &sent).with_header("Openstack-Auth-Receipt", "receipt-MARKER"),
        "python" => simulator::refuse(400, &sent.replace("\\\"", "\"").replace('é', "\\u00e9")),
        status => simulator::refuse(status.parse().unwrap(), &sent),
    }
}

fn credential_files(url: &str) -> Vec<String> {
    let mut files = Vec::new();
    for path in ["good", "html", "shape", "time", "moved", "receipt", "python", "400", "401", "404", "500"] {
        files.push(simulator::openrc(&format!("{url}/{path}"), "'pass \"é-MARKER'"));
        files.push(application_openrc(&format!("{url}/{path}"), "id", "secret-MARKER"));
    }
    let (yaml, conf) =
        ("clouds:\n  c:\n    auth:\n      password:", format!("[Global]\nauth-url={url}/401\nuser-id=u\n"));
    files.extend([
        format!("{yaml} \"MARKER"),
        format!("{yaml} *MARKER"),
        format!("{yaml} a: MARKER"),
        format!("{conf}password=cut#MARKER"),
        format!("{conf}password=\"MARKER"),
        format!("{conf}password MARKER"),
        format!("{conf}password=MARKER\ncert-file=key.pem\nkey-file=key.pem"),
        simulator::openrc(&format!("{url}/401"), "cut$MARKER"),
        simulator::openrc(url, "$(MARKER)"),
        simulator::openrc(url, "'MARKER"),
        simulator::openrc(&url.replace("//", "//u:MARKER@"), "MARKER"),
        simulator::openrc("http://127.0.0.1:1", "MARKER"),
    ]);
    files
}

#[test]
fn a_marker_in_every_secret_is_found_in_no_output() {
    sandbox::isolated(|| {
        let keystone = simulator::start(echo);
        let files = credential_files(&keystone.url);
        let names: Vec<_> = (0..files.len()).map(|number| format!("t{number}")).collect();
        let sections: String = names.iter().map(|name| section(name)).collect();
        let mut agent = Agent::new(&format!(
            "{sections}[token.environment]\nissuer = 'keystone'\n[token.supplied]\nissuer = 'keystone'\n\
             password_file = 'password'\n[metrics]\ntextfile = 'metrics.prom'\n"
        ));
        for (name, text) in names.iter().zip(&files) {
            agent.write(name, text);
        }
        agent.write("password", "file-MARKER");
        agent.write("key.pem", "-----BEGIN PRIVATE KEY-----\nMARKER\n");
        let url = format!("{}/401", keystone.url);
        for (name, value) in
            [("HOSTKEEL_LOG", "debug"), ("OS_AUTH_URL", &url), ("OS_USER_ID", "e"), ("OS_PASSWORD", MARKER)]
        {
            agent.set_env(name, value);
        }

        let mut outputs = vec![agent.cli(&["validate"]), agent.cli(&["check"])];
        agent.start();
        outputs.extend(names.iter().map(|name| agent.cli(&["refresh", name])));
        outputs.extend([
            agent.cli(&["status"]),
            agent.cli(&["status", "--json"]),
            agent.cli(&["check", "--json"]),
        ]);
        hostkeel_tests::wait::until("there are metrics", || agent.path("metrics.prom").exists());
        assert_eq!(agent.token("t0"), "token-MARKER");
        agent.stop();

        let kept = shell(&format!("cd {}; cat log metrics.prom state/*", agent.path("").display()));
        let said = format!("{outputs:?}{kept}").replace("\\n", "\n");
        assert!(said.contains("[secret]") && said.contains("password_mark"), "{said}");
        assert_eq!(said.lines().find(|line| line.contains(MARKER)), None);
    });
}
