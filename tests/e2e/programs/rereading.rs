//! An uploader that reads the token's file each time, beside one that keeps its first token.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant, UNIX_EPOCH};

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::{self, Behaviour, Imds};
use hostkeel_tests::sandbox;
use jiff::Timestamp;

use crate::backups::stores::{Blob, Store, Swift};
use crate::services::openstack::{SHORT_KEYSTONE, SHORT_LIFETIME};

const LIFETIME: i64 = 10;

fn only_the_one_that_rereads_goes_on(store: &impl Store, mut agent: Agent, lifetime: u64, refusal: u16) {
    agent.start();
    let (first, start) = (agent.token("store"), Instant::now());
    assert_eq!(store.upload("kept", &first), 201);
    while start.elapsed().as_secs() <= 3 * lifetime {
        assert_eq!(store.upload("reread", &agent.token("store")), 201, "after {:?}", start.elapsed());
        sleep(Duration::from_secs(1));
    }
    assert_eq!(store.upload("kept", &first), refusal);
}

#[test]
fn swift_never_refuses_the_published_token() {
    sandbox::alone_with_openstack(|| {
        let swift = Swift::new();
        only_the_one_that_rereads_goes_on(&swift, swift.agent(SHORT_KEYSTONE, "", ""), SHORT_LIFETIME, 401);
    });
}

#[test]
fn azurite_never_refuses_the_published_token() {
    sandbox::isolated(|| {
        let blob =
            Blob::new(Imds::start(Behaviour { lifetime: LIFETIME, renew_before: 6, ..Behaviour::default() }));
        // Azurite says 403 where Azure says 401.
        only_the_one_that_rereads_goes_on(&blob, blob.agent("", ""), LIFETIME.cast_unsigned(), 403);
    });
}

#[test]
fn the_gap_is_at_most_two_seconds_where_imds_renews_only_after_expiry() {
    sandbox::isolated(|| {
        let blob = Blob::new(Imds::caching(LIFETIME));
        let agent = Agent::running(&blob.imds.section("store"));
        for _ in 0..3 {
            let token = agent.token("store");
            let expiry = imds::claims(&token).unwrap()["exp"].as_i64().unwrap();
            assert_eq!(blob.upload("backup", &token), 201);
            while agent.token("store") == token {
                assert!(blob.upload("backup", &token) == 201 || Timestamp::now().as_second() >= expiry);
                assert!(Timestamp::now().as_second() < expiry + 60, "no new token comes");
                sleep(Duration::from_millis(500));
            }
            // The file's own time, so that how soon this test looks does not count.
            let published = fs::metadata(agent.token_file("store", "token")).unwrap().modified().unwrap();
            let gap = published.duration_since(UNIX_EPOCH).unwrap().as_secs_f64() - expiry as f64;
            println!("gap: {gap:.2} s");
            assert!(gap <= 2.0);
        }
    });
}
