//! What a real store cannot be made to do, on a simulator of Azure's List Blobs.

use std::time::{Duration, SystemTime};

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::server::{Request, Response, Server};
use hostkeel_tests::{sandbox, wait};
use httpdate::fmt_http_date;

const HOUR: Duration = Duration::from_secs(3600);

fn page(blobs: impl IntoIterator<Item = (String, SystemTime)>, next: Option<usize>) -> Response {
    let blob = |(name, modified)| {
        let modified = fmt_http_date(modified);
        format!(
            "<Blob><Name>{name}</Name><Properties><Last-Modified>{modified}</Last-Modified>\
             <Content-Length>1</Content-Length></Properties></Blob>"
        )
    };
    let (blobs, next) = (blobs.into_iter().map(blob).collect::<String>(), next.map(|next| next.to_string()));
    let next = next.unwrap_or_default();
    Response::new(
        200,
        format!(
            "<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker>{next}</NextMarker></EnumerationResults>"
        ),
    )
}

fn one(modified: SystemTime, next: Option<usize>) -> Response {
    page([("backup".into(), modified)], next)
}

fn marker(request: &Request) -> usize {
    request.query("marker").map_or(0, |marker| marker.parse().unwrap())
}

fn config(imds: &Imds, store: &Server, keys: &str) -> String {
    format!(
        "{}[backup.main]\nurl = '{}/account/container/'\ntoken = 'store'\n{keys}",
        imds.section("store"),
        store.url
    )
}

#[test]
fn the_newest_of_100_000_is_found_in_the_memory_of_one_page() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(3600);
        let peak_kib = |pages: usize| {
            let store = Server::start(move |request| {
                let (number, now) = (marker(request), SystemTime::now());
                let blob = |index| match number * 1000 + index {
                    index if index == pages * 1000 - 7 => ("newest".into(), now),
                    index => (format!("{index:0>200}"), now - HOUR),
                };
                page((0..1000).map(blob), Some(number + 1).filter(|&next| next < pages))
            });
            let agent = Agent::running(&config(&imds, &store, ""));
            assert!(agent.await_reason("backup:main", "Ok").message.contains(" newest,"));
            let status = std::fs::read_to_string(format!("/proc/{}/status", agent.pid())).unwrap();
            let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
            peak.parse::<u64>().unwrap()
        };
        // The names alone are 20 MB.
        let (few, many) = (peak_kib(2), peak_kib(100));
        println!("peak memory: {few} KiB for 2,000 blobs, {many} KiB for 100,000");
        assert!(many < few + 8000);
    });
}

#[test]
fn a_listing_that_is_not_whole_proves_nothing() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(3600);
        for (second_page, words) in [
            (Response::new(503, "<Error><Code>ServerBusy</Code></Error>"), "503: ServerBusy"),
            (Response::new(200, "<EnumerationResults><Blobs>"), "whole listing"),
            (Response::new(302, "").with_header("Location", "/elsewhere"), "redirect"),
            (page([], Some(1)), "same page"),
            (Response::Flood, "limit of 4 MiB"),
            (Response::Close, "cannot reach"),
        ] {
            let store = Server::start(move |request| match marker(request) {
                0 => one(SystemTime::now(), Some(1)),
                _ => second_page.clone(),
            });
            let checked = Agent::new(&config(&imds, &store, "")).check("backup:main");
            assert!(checked.reason == "CheckFailed" && checked.message.contains(words), "{checked:?}");
        }
    });
}

#[test]
fn a_page_that_takes_longer_than_other_calls_may_is_waited_for() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(3600);
        let store = Server::start(|request| {
            if request.query("comp").is_some() {
                std::thread::sleep(Duration::from_secs(12));
            }
            one(SystemTime::now(), None)
        });
        assert_eq!(Agent::new(&config(&imds, &store, "")).check("backup:main").reason, "Ok");
    });
}

#[test]
fn age_goes_by_the_stores_clock() {
    sandbox::isolated(|| {
        let (imds, now) = (Imds::fresh(3600), SystemTime::now());
        for store_now in [now - 2 * HOUR, now + 2 * HOUR] {
            for (age, reason) in [(HOUR / 60, "Ok"), (HOUR, "Stale")] {
                let store = Server::start(move |_| {
                    one(store_now - age, None).with_header("Date", fmt_http_date(store_now))
                });
                assert_eq!(Agent::new(&config(&imds, &store, "")).check("backup:main").reason, reason);
            }
        }
    });
}

#[test]
fn neither_a_late_token_nor_a_backup_turning_stale_waits_for_the_next_round() {
    sandbox::isolated(|| {
        let (imds, written) = (Imds::fresh(3600), std::sync::OnceLock::new());
        imds.set_fault(Some(imds::error(500, "down")));
        let store = Server::start(move |_| one(*written.get_or_init(SystemTime::now), None));
        let agent = Agent::running(&config(&imds, &store, "every = '1h'\nmax_age = '4s'\n"));
        agent.await_reason("backup:main", "CheckFailed");
        imds.set_fault(None);
        agent.await_reason("backup:main", "Stale");
        let listings = store.requests().iter().filter(|request| request.query("comp").is_some()).count();
        assert!(listings <= 2, "{:?}", store.requests());
    });
}

#[test]
fn a_store_that_refuses_every_token_costs_one_more_and_never_sees_it_logged() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(3600);
        let store = Server::start(|request| {
            let echo = request.header("authorization").unwrap();
            Response::new(
                403,
                format!("<Error><Code>AuthorizationFailure</Code><Message>No {echo}</Message></Error>"),
            )
        });
        let agent = Agent::running(&config(&imds, &store, "every = '50ms'\n"));
        let denied = agent.await_reason("backup:main", "Denied");
        assert!(denied.message.ends_with("403: AuthorizationFailure: No Bearer [secret]"), "{denied:?}");
        wait::until("it has listed ten times", || store.requests().len() >= 10);
        assert_eq!(imds.server.requests().len(), 2);
    });
}

#[test]
fn a_token_that_runs_out_during_a_listing_is_not_denied() {
    sandbox::isolated(|| {
        let imds = Imds::fresh(5);
        let store = Server::start(|request| {
            let token = request.header("authorization").unwrap().trim_start_matches("Bearer ");
            let expiry = imds::claims(token).unwrap()["exp"].as_i64().unwrap();
            wait::until("the token has run out", || jiff::Timestamp::now().as_second() > expiry);
            Response::new(401, "")
        });
        let checked = Agent::new(&config(&imds, &store, "")).check("backup:main");
        assert!(checked.reason == "CheckFailed" && checked.message.contains("ran out"), "{checked:?}");
    });
}

#[test]
fn a_store_that_asks_for_a_pause_gets_it_whatever_wakes_the_agent() {
    sandbox::isolated(|| {
        let (imds, store) =
            (Imds::fresh(3600), Server::start(|_| Response::new(503, "").with_header("Retry-After", 600)));
        let other = Server::start(|_| one(SystemTime::now(), None));
        let keys = format!("[backup.other]\nurl = '{}/account/c/'\ntoken = 'store'", other.url);
        let agent = Agent::running(&config(&imds, &store, &keys));
        assert!(agent.await_reason("backup:main", "CheckFailed").hint.contains("busy"));
        agent.await_reason("backup:other", "Ok");
        for looks in 2..5 {
            agent.cli(&["resume"]).success();
            wait::until("the other store is listed again", || other.requests().len() >= looks);
        }
        assert_eq!(store.requests().len(), 1);
    });
}
