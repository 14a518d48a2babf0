//! Backups in real Azurite and real Swift.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::Output;
use hostkeel_tests::{sandbox, wait};

use super::stores::{Blob, Store, Swift, verdict};
use crate::services::azurite::Azurite;
use crate::services::openstack::{self, KEYSTONE, SHORT_KEYSTONE};

/// No `match`, so that nothing but its place keeps a file under control/ from counting.
const QUICK: &str = "max_age = '6s'\nevery = '2s'\n";

fn backups_stop_with_the_uploaders_token(store: &impl Store, mut agent: Agent, refusal: u16) {
    agent.start();
    agent.await_reason("backup:main", "NoBackups");
    let only_login = agent.next_token("store", &agent.token("store"));
    let statuses = (0..200).map(|number| {
        sleep(Duration::from_secs(number.min(1)));
        store.upload(&format!("main/{number}/_etcd_backup.meta"), &only_login)
    });
    let (uploads, status) = statuses.enumerate().find(|(_, status)| *status != 201).unwrap();
    assert_eq!(status, refusal);

    let last = format!(" {}/_etcd_backup.meta", uploads - 1);
    let is_stale = || {
        agent.condition("backup:main").is_some_and(|it| it.reason == "Stale" && it.message.contains(&last))
    };
    wait::until("the last backup is stale", is_stale);
    agent.await_reason("token:store", "Ok");

    let upload = |name| store.upload(name, &agent.token("store")) == 201;
    wait::until("a command is queued", || upload("main/control/etcd-cluster-spec"));
    let checked = verdict(&agent);
    assert!(checked.reason == "Stale" && checked.message.contains(&last), "{checked:?}");

    wait::until("a restarted uploader clears it", || {
        upload("main/again/_etcd_backup.meta") && agent.condition("backup:main").unwrap().reason == "Ok"
    });
}

#[test]
fn an_uploader_that_logs_in_once_leaves_azurite_stale() {
    sandbox::isolated(|| {
        let blob = Blob::new(Imds::caching(10));
        backups_stop_with_the_uploaders_token(&blob, blob.agent("main/", QUICK), 403);
    });
}

#[test]
fn an_uploader_that_logs_in_once_leaves_swift_stale() {
    sandbox::alone_with_openstack(|| {
        let swift = Swift::new();
        backups_stop_with_the_uploaders_token(&swift, swift.agent(SHORT_KEYSTONE, "main/", QUICK), 401);
    });
}

#[test]
fn azurite_gives_the_first_bytes_and_a_change_of_metadata_renews_no_backup() {
    sandbox::isolated(|| {
        let blob = Blob::new(Imds::fresh(3600));
        let page = format!("<html>{}</html>", "Sign in. ".repeat(4000));
        assert_eq!(blob.azurite.put("backups/snapshot.db", &Azurite::token(), &page), 201);
        assert_eq!(verdict(&blob.agent("", "")).reason, "Corrupt");

        assert_eq!(blob.upload("snapshot.db", &Azurite::token()), 201);
        let agent = blob.agent("", "max_age = '3s'");
        wait::until("it is stale", || verdict(&agent).reason == "Stale");
        blob.azurite.set_metadata("backups/snapshot.db");
        let checked = verdict(&agent);
        assert!(checked.reason == "Stale" && checked.message.contains("by its creation"), "{checked:?}");
    });
}

const ODD_PREFIX: &str = "a%20b+%26%C3%A9";

#[test]
fn azurite_is_listed_to_its_last_page_and_refuses_in_its_own_words() {
    sandbox::isolated(|| {
        let (blob, token) = (Blob::new(Imds::fresh(3600)), Azurite::token());
        let mut curl = Command::new("curl");
        curl.args(["-sSf", "-XPUT", "-d", "", "-H", "x-ms-blob-type: BlockBlob", "--oauth2-bearer", &token]);
        curl.arg("--cacert")
            .arg(&blob.azurite.ca)
            .arg(format!("{}/backups/{ODD_PREFIX}/[1-1001]", blob.azurite.url));
        Output::of(&mut curl).success();
        assert_eq!(blob.upload(&format!("{ODD_PREFIX}-old/backup"), &token), 201);
        let agent = blob.agent(ODD_PREFIX, "");
        let checked = verdict(&agent);
        assert!(checked.reason == "NoBackups" && checked.message.ends_with("1001 empty"), "{checked:?}");
        assert_eq!(blob.upload(&format!("{ODD_PREFIX}/z%3C%26"), &token), 201);
        let checked = verdict(&agent);
        assert!(checked.reason == "Ok" && checked.message.contains("z<&"), "{checked:?}");

        agent.configure(&(blob.imds.section("store") + &blob.azurite.section("main", "absent/", "store")));
        let checked = verdict(&agent);
        assert!(
            checked.reason == "NoBackups" && checked.message.contains("ContainerNotFound"),
            "{checked:?}"
        );

        let for_arm = blob.imds.section_for("store", "https://management.azure.com/");
        agent.configure(&(for_arm + &blob.azurite.section("main", "backups/", "store")));
        let checked = verdict(&agent);
        assert!(
            checked.reason == "Denied" && checked.message.ends_with("Invalid token audience."),
            "{checked:?}"
        );
    });
}

#[test]
fn swift_is_listed_past_a_revoked_token_and_refuses_in_its_own_words() {
    sandbox::with_openstack(|| {
        let (swift, admin) = (Swift::new(), openstack::admin_token());
        let mut agent = swift.agent(KEYSTONE, "a b+&é", "every = '2s'\n");
        for name in [format!("{ODD_PREFIX}/x%20%2B"), format!("{ODD_PREFIX}-old/backup")] {
            assert_eq!(swift.upload(&name, &swift.account.token()), 201);
        }
        agent.start();
        assert!(agent.await_reason("backup:main", "Ok").message.contains(" x +,"));

        let first = agent.token("store");
        let revoke = [
            "-sSf",
            "-XDELETE",
            "-H",
            &format!("X-Auth-Token: {admin}"),
            "-H",
            &format!("X-Subject-Token: {first}"),
        ];
        Output::of(Command::new("curl").args(revoke).arg(format!("{KEYSTONE}/auth/tokens"))).success();
        agent.next_token("store", &first);
        agent.stop();
        assert!(!agent.log().contains("Denied"), "{}", agent.log());

        let role = |name| {
            let roles = openstack::must("GET", &format!("{KEYSTONE}/roles?name={name}"), &admin, None);
            let (project, user) = (&swift.account.project_id, &swift.account.user_id);
            format!(
                "{KEYSTONE}/projects/{project}/users/{user}/roles/{}",
                roles["roles"][0]["id"].as_str().unwrap()
            )
        };
        openstack::must("PUT", &role("reader"), &admin, None);
        openstack::must("DELETE", &role("member"), &admin, None);
        agent.start();
        let denied = agent.await_reason("backup:main", "Denied");
        assert!(denied.message.contains("403: Forbidden Access was denied"), "{denied:?}");
    });
}
