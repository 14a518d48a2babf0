//! Large objects in real Swift.

use hostkeel_tests::sandbox;
use serde_json::json;

use super::snapshots::Snapshot;
use super::stores::{Swift, verdict};
use crate::services::openstack::{self, KEYSTONE};

const SPLIT: &str = "gzip -c snapshot.db > packed; split -n 3 -d -a 1 packed part";

#[test]
fn a_dynamic_one_counts_until_its_segments_are_deleted() {
    sandbox::with_openstack(|| {
        let (swift, snapshot) = (Swift::new(), Snapshot::of_cluster("a-a"));
        let empty = snapshot.derive("empty", &format!("{SPLIT}; touch empty"));
        let agents = ["", "verify = true"].map(|keys| swift.agent(KEYSTONE, "v2/", keys));
        let assert_both = |reason: &str, words: [&str; 2]| {
            for (checked, words) in agents.iter().map(verdict).zip(words) {
                assert!(checked.reason == reason && checked.message.contains(words), "{checked:?}");
            }
        };
        let segment = |number| format!("v2/Full-0-5-1.gz/000000000{number}");
        (0..3).for_each(|number| {
            swift.put_file(&segment(number), &snapshot.path(&format!("part{number}")), &[])
        });
        assert_both("NoBackups", ["3 unfinished"; 2]);
        swift.put_file("v2/Full-0-5-1.gz", &empty, &["X-Object-Manifest: backups/v2/Full-0-5-1.gz/"]);
        assert_both("Ok", ["KiB; its content was not checked", "is whole"]);

        let delete = |number| {
            openstack::must(
                "DELETE",
                &format!("{}/{}", swift.container, segment(number)),
                &swift.account.token(),
                None,
            )
        };
        delete(2);
        assert_eq!(verdict(&agents[1]).reason, "Corrupt");
        (0..2).for_each(|number| drop(delete(number)));
        assert_both("Corrupt", ["segments are gone", "empty"]);
    });
}

#[test]
fn a_static_one_that_lacks_a_segment_is_corrupt() {
    sandbox::with_openstack(|| {
        let (swift, snapshot) = (Swift::new(), Snapshot::of_cluster("a-a"));
        let manifest = json!([0, 1, 2].map(|number| json!({"path": format!("backups/segments/{number}")})));
        let manifest = snapshot.derive("manifest", &format!("{SPLIT}; echo '{manifest}' > manifest"));
        for number in 0..3 {
            swift.put_file(&format!("segments/{number}"), &snapshot.path(&format!("part{number}")), &[]);
        }
        swift.put_file("main/backup.gz?multipart-manifest=put", &manifest, &[]);
        let agent = swift.agent(KEYSTONE, "main/", "verify = true");
        assert!(verdict(&agent).message.contains("is whole"));
        // Swift breaks off at a later segment, and answers 409 for the first.
        for number in [2, 0] {
            openstack::must(
                "DELETE",
                &format!("{}/segments/{number}", swift.container),
                &swift.account.token(),
                None,
            );
            let checked = verdict(&agent);
            assert!(
                checked.reason == "Corrupt"
                    && checked.message.contains(&format!("segments/{number} is gone"))
            );
        }
    });
}
