//! Memory stays bounded, whatever an issuer sends to however many tokens.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::server::{Response, Server};
use hostkeel_tests::wait;
use serde_json::json;

/// Starts `count` tokens of each issuer, and waits until all have `reason`. Gives the peak memory in MiB.
fn peak_memory(count: usize, reply: Response, reason: &str) -> u64 {
    let server = Server::start(move |_| reply.clone());
    let url = &server.url;
    let sections = |n| {
        format!(
            "[token.a{n}]\nissuer = 'azure'\nresource = 'r'\nimds_url = '{url}'\n\
             [token.k{n}]\nissuer = 'keystone'\ncredentials = 'openrc'\n"
        )
    };
    let mut agent = Agent::new(&(0..count).map(sections).collect::<String>());
    agent.write(
        "openrc",
        format!("OS_AUTH_URL={url}\nOS_APPLICATION_CREDENTIAL_ID=i\nOS_APPLICATION_CREDENTIAL_SECRET=s\n"),
    );
    agent.start();
    wait::until("every token has its answer", || {
        agent.cli(&["status", "--json", "token"]).stdout.matches(&format!("\"{reason}\"")).count()
            == 2 * count
    });
    agent.peak_data_mib()
}

#[test]
fn no_reply_takes_24_mib_of_memory() {
    isolated(|| {
        let small_objects = |count| format!("[{}{{}}]", r#"{"a":0},"#.repeat(count));
        let service = |n| json!({"type": format!("{n:0200}"), "endpoints": [{"url": "u".repeat(2000)}]});
        let expires_at = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
        let large_catalog = json!({
            "access_token": "t", "expires_in": "3600",
            "token": {"expires_at": expires_at, "catalog": Vec::from_iter((0..400).map(service))},
        });
        for (case, count, reply, reason) in [
            ("2 MB of objects", 1, Response::new(200, small_objects(250_000)), "Missing"),
            ("objects within the limits", 4, Response::new(200, small_objects(29_000)), "Missing"),
            ("8 MB error pages", 10, Response::new(503, "x".repeat(8_000_000)), "Missing"),
            (
                "large catalogs",
                20,
                Response::new(200, large_catalog).with_header("X-Subject-Token", "t"),
                "Ok",
            ),
        ] {
            let peak = peak_memory(count, reply, reason);
            println!("{case}: {peak} MiB");
            assert!(peak < 24, "{case}: {peak} MiB");
        }
    });
}
