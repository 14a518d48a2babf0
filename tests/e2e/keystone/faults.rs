//! A Keystone that misbehaves, and the way to it.

use hostkeel_tests::server::{Response, Server};

use super::*;

#[test]
fn a_server_that_hangs_drips_floods_or_redirects_costs_one_bounded_attempt() {
    sandbox::isolated(|| {
        let elsewhere = simulator::start(|_| simulator::issue("t", simulator::token_body()));
        let redirect = |status| Response::new(status, "").with_header("Location", &elsewhere.url);
        let cases = [
            (Response::Hang, "did not answer within"),
            (Response::Drip, "did not answer within"),
            (Response::Flood, "limit of 1 MiB"),
            (Response::Close, "cannot reach Keystone"),
            (redirect(302), "never followed"),
            (redirect(307), "never followed"),
            (Response::new(200, "<html>"), "other than JSON"),
            (simulator::issue("", simulator::token_body()), "no X-Subject-Token"),
            (simulator::issue("t", json!({"expires_at": "soon"})), "no readable expires_at"),
            (simulator::refuse(503, "Back soon"), "503: Back soon"),
        ];
        std::thread::scope(|scope| {
            for (response, cause) in cases {
                scope.spawn(move || {
                    let keystone = simulator::start(move |_| response.clone());
                    let condition = agent_with(&simulator::openrc(&keystone.url, "p"), "").check(SUBJECT);
                    assert!(
                        condition.reason == "Missing" && condition.message.contains(cause),
                        "{condition:?}"
                    );
                    assert_eq!(keystone.requests().len(), 1, "{cause}");
                });
            }
        });
        assert!(elsewhere.requests().is_empty());
    });
}

#[test]
fn a_token_is_kept_while_keystone_cannot_say_whether_it_is_alive() {
    sandbox::isolated(|| {
        let elsewhere = Server::start(|_| Response::new(404, ""));
        for status in [503, 403, 307] {
            let unclear = Response::new(status, "").with_header("Location", &elsewhere.url);
            let keystone = Server::start(move |request| match &*request.method {
                "POST" => simulator::issue("t", simulator::token_body()),
                _ => unclear.clone(),
            });
            let mut agent = agent_with(&simulator::openrc(&keystone.url, "p"), "verify_every = '200ms'");
            agent.start();
            hostkeel_tests::wait::until("Keystone is asked", || keystone.requests().len() > 3);
            assert_eq!(agent.condition(SUBJECT).unwrap().reason, "Ok");
            assert_eq!(simulator::logins(&keystone).len(), 1);
        }
        assert!(elsewhere.requests().is_empty());
    });
}

#[test]
fn the_proxy_variables_are_obeyed() {
    sandbox::isolated(|| {
        let [keystone, proxy] =
            [(); 2].map(|()| simulator::start(|_| simulator::issue("t", simulator::token_body())));
        let mut agent = agent_with(&simulator::openrc(&keystone.url, "p"), "");
        for (variable, value, logins) in
            [("http_proxy", &*proxy.url, [0, 1]), ("no_proxy", "127.0.0.1", [1, 1])]
        {
            agent.set_env(variable, value);
            assert_eq!(agent.check(SUBJECT).reason, "Ok");
            assert_eq!([&keystone, &proxy].map(|server| server.requests().len()), logins);
        }
        assert_eq!(proxy.requests()[0].url.as_str(), format!("{}/v3/auth/tokens", keystone.url));
    });
}
