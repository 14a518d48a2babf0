use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::config::Subject;
use crate::health::Reason;
use crate::report::pages::alert::{Recovery, Symptom};

fn page(key: &str, message: &str) -> Notice {
    let fault = Fault::new(Reason::Full, message, "Grow it").with_key(key);
    let labels = [("team".into(), "core".into())].into();
    let origin = Origin { host: "node1".into(), cluster: "prod".into(), labels };
    let mut alert = Alert::new(Subject::new("mount", "etcd"), fault, origin);
    alert.symptoms.push(Symptom {
        subject: Subject::new("etcd", "main"),
        reason: Reason::Unhealthy,
        message: "down".into(),
    });
    Notice { alert, recovery: None, replaces: None, standing: Vec::new() }
}

fn recovery(is_healthy: bool) -> Notice {
    let recovery = Recovery { at: Timestamp::default(), message: "fine".into(), is_healthy };
    Notice { recovery: Some(recovery), ..page("k", "no room") }
}

#[test]
fn a_page_says_whose_it_is_what_it_explains_and_where_its_runbook_is() {
    let notice = page("", "no room");
    let body = json::body(&notice, runbook(&notice.alert, &Paging::default()).as_deref());
    assert_eq!((&body["cluster"], &body["labels"]), (&json!("prod"), &json!({"team": "core"})));
    assert_eq!(
        body["text"],
        "node1: mount:etcd fail Full: no room\nGrow it\nAlso failing: etcd:main Unhealthy: down\n\
         Runbook: file:///usr/share/doc/hostkeel/runbooks.md#full-or-read-only-disk\ncluster=prod, team=core"
    );
}

#[test]
fn a_recovery_says_ok_again_only_of_a_healthy_subject() {
    let standing = Notice { standing: vec![Fault::new(Reason::SlowDisk, "", "")], ..recovery(false) };
    for (notice, state, words) in [
        (recovery(true), "ok", "node1: mount:etcd is ok again: fine"),
        (recovery(false), "ok", "node1: mount:etcd Full (k) is closed: fine"),
        (standing, "warn", "node1: mount:etcd Full (k) is over; still standing: SlowDisk"),
    ] {
        let body = json::body(&notice, None);
        assert_eq!((&body["state"], &body["ended"]["key"]), (&json!(state), &json!("k")));
        assert_eq!(headline(&notice), words);
    }
}

#[test]
fn an_alert_from_before_keys_and_clusters_keeps_the_labels_that_it_fired_with() {
    let labels = |alert: &Alert| {
        let body = alertmanager::alert(alert, false, None, Default::default(), Timestamp::now());
        Vec::from_iter(body["labels"].as_object().unwrap().keys().cloned())
    };
    let new = page("k", "").alert;
    let origin = Origin { host: "node1".into(), ..Origin::default() };
    let mut old = labels(&Alert { predates_keys: true, origin, ..new.clone() });
    old.sort();
    assert_eq!(old, ["alertname", "host", "instance", "reason", "severity", "state", "subject"]);
    assert_eq!(labels(&new).len(), old.len() + ["cluster", "key", "team"].len());
}

#[test]
fn alerts_fire_and_end_by_the_clock_of_alertmanager_whatever_this_clock_says() {
    let theirs = Timestamp::now();
    for ahead in [0, 2, 60, 7200, -2, -7200].map(SignedDuration::from_secs) {
        let ours = theirs + ahead;
        let clock = alertmanager::Clock::default().corrected(theirs, ours).unwrap_or_default();
        let mut alert = page("", "").alert;
        alert.fault.since = ours;
        for is_over in [false, true] {
            let body = alertmanager::alert(&alert, is_over, None, clock, ours);
            let time = |name: &str| body[name].as_str().unwrap().parse::<Timestamp>().unwrap();
            assert!(time("startsAt") <= time("endsAt"), "{body}");
            assert_eq!(time("endsAt") < theirs, is_over, "{ahead} {body}");
        }
    }
}

#[test]
fn a_dedup_key_is_readable_within_its_limit_and_differs_for_each_alert() {
    let key = |notice: &Notice| pagerduty::body(notice, None, "")["dedup_key"].as_str().unwrap().to_owned();
    assert_eq!(key(&page("k", "")), "prod/node1/mount:etcd/Full/k");
    assert_eq!(key(&recovery(true)), key(&page("k", "")));
    let [one, other] = ["1", "2"].map(|end| key(&page(&("é".repeat(300) + end), "")));
    assert!(one != other && one.len() <= 255 && one.starts_with("prod/node1/"));
    let mut toned_down = page("k", "");
    toned_down.alert.fault.state = State::Warn;
    assert_ne!(key(&toned_down), key(&page("k", "")));
}

#[test]
fn long_text_is_cut_to_the_limits_of_pagerduty_and_teams() {
    let long = "\"é".repeat(1 << 18);
    let mut notice = page(&long, &long);
    notice.alert.fault.hint = "\"".repeat(1 << 18);
    notice.alert.origin.labels = (0..32).map(|number| (number.to_string(), "\"".repeat(256))).collect();
    let event = pagerduty::body(&notice, Some(&long[..3000]), "");
    assert!(event["payload"]["summary"].as_str().unwrap().len() <= 1024 && event.to_string().len() < 512_000);
    assert!(teams::body(&notice, Some(&long[..3000])).to_string().len() < 28_000);
}

#[test]
fn outside_text_is_no_markup_in_a_card() {
    let body = teams::body(&page("", "[x](http://y) {{DATE(2017-02-14T06:08:39Z)}}"), None);
    let lines = body["attachments"][0]["content"]["body"].as_array().unwrap();
    assert!(lines.iter().all(|line| line["inlines"][0]["type"] == "TextRun"));
    let text = Value::as_str(&lines[0]["inlines"][0]["text"]).unwrap();
    assert!(text.contains("[x](http://y)") && !text.contains("{{"));
}
