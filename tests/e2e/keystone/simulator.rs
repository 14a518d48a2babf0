//! Keystone's replies, from the Identity API reference, for what the real one cannot be made to say.

use hostkeel_tests::server::{Request, Response, Server};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub fn openrc(auth_url: &str, password: &str) -> String {
    format!("OS_AUTH_URL={auth_url}\nOS_USER_ID=u\nOS_PASSWORD={password}\nOS_PROJECT_ID=p\n")
}

/// The body of a token that lasts an hour. Its catalog has Swift at `https://INTERFACE.REGION.swift.test`.
pub fn token_body() -> Value {
    let offered = [("public", "one"), ("internal", "one"), ("public", "two"), ("admin", "two")];
    let endpoints = offered.map(|(interface, region)| {
        let url = format!("https://{interface}.{region}.swift.test");
        json!({"interface": interface, "region": region, "region_id": region, "url": url})
    });
    json!({
        "methods": ["password"],
        "issued_at": Timestamp::now(),
        "expires_at": Timestamp::now() + SignedDuration::from_hours(1),
        "user": {"id": "u", "password_expires_at": null},
        "catalog": [{"type": "object-store", "endpoints": endpoints}],
    })
}

pub fn issue(token: &str, body: Value) -> Response {
    Response::new(201, json!({"token": body})).with_header("X-Subject-Token", token)
}

pub fn refuse(status: u16, message: &str) -> Response {
    Response::new(status, json!({"error": {"code": status, "message": message}}))
}

/// Answers each login with `login`, and calls every token alive.
pub fn start(login: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Server {
    Server::start(
        move |request| if request.method == "POST" { login(request) } else { Response::new(200, "{}") },
    )
}

pub fn logins(server: &Server) -> Vec<Request> {
    server.requests().into_iter().filter(|request| request.method == "POST").collect()
}
