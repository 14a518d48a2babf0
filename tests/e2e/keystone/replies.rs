//! Catalogs and times, as other clouds write them.

use jiff::{SignedDuration, Timestamp};

use super::*;

#[test]
fn the_token_is_published_whatever_the_catalog_offers() {
    sandbox::isolated(|| {
        let keystone = simulator::start(|request| {
            let mut body = simulator::token_body();
            if request.url.path().starts_with("/empty") {
                body["catalog"] = json!([]);
            }
            simulator::issue("t", body)
        });
        for (prefix, keys, found) in [
            ("", "region = 'two'", Ok("https://public.two.swift.test")),
            ("", "interface = 'internal'", Ok("https://internal.one.swift.test")),
            ("", "region = '*'\ninterface = 'admin'", Ok("https://admin.two.swift.test")),
            ("", "region = 'three'", Err("admin in two, internal in one, public in one, public in two")),
            ("/empty", "", Err("catalog is empty")),
        ] {
            let mut agent = agent_with(&simulator::openrc(&format!("{}{prefix}", keystone.url), "p"), keys);
            agent.start();
            agent.await_reason(SUBJECT, "Ok");
            assert_eq!(published(&agent, "os")["storage_url"].as_str(), found.ok(), "{keys}");
            if let Err(offers) = found {
                agent.configure(&format!(
                    "{}{keys}\n[backup.b]\nurl = 'swift://c/'\ntoken = 'os'",
                    section("os")
                ));
                let condition = agent.check("backup:b");
                assert!(condition.message.contains(offers), "{condition:?}");
            }
        }
    });
}

#[test]
fn the_expiry_is_one_instant_however_it_is_written_and_wherever_the_host_is() {
    sandbox::isolated(|| {
        let end = Timestamp::from_second(Timestamp::now().as_second() + 3600).unwrap();
        for form in ["%FT%T.000000Z", "%FT%TZ", "%FT%T.000000", "%FT%T", "%FT%T+00:00"] {
            let body = json!({"expires_at": end.strftime(form).to_string()});
            let keystone = simulator::start(move |_| simulator::issue("t", body.clone()));
            let mut agent = agent_with(&simulator::openrc(&keystone.url, "p"), "");
            agent.set_env("TZ", "Asia/Tokyo");
            agent.start();
            assert_eq!(published(&agent, "os")["expires_at"], json!(end), "{form}");
        }
    });
}

#[test]
fn the_lifetime_is_taken_from_keystones_own_clock() {
    sandbox::isolated(|| {
        for hours in [-2, 2] {
            let keystone = simulator::start(move |_| {
                let from_now = |hours| Timestamp::now() + SignedDuration::from_hours(hours);
                simulator::issue(
                    "t",
                    json!({"issued_at": from_now(hours), "expires_at": from_now(hours + 1)}),
                )
            });
            let condition = agent_with(&simulator::openrc(&keystone.url, "p"), "").check(SUBJECT);
            assert!(
                condition.reason == "ClockSkew" && condition.message.contains("expires in 5"),
                "{condition:?}"
            );
        }
    });
}
