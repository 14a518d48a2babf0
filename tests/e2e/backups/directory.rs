//! Backups in a local directory.

use std::fs::File;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hostkeel_tests::agent::Agent;
use hostkeel_tests::{sandbox, wait};

#[test]
fn a_directory_goes_from_absent_through_stale_to_ok() {
    sandbox::isolated(|| {
        let mut agent = Agent::new("");
        agent.configure(&format!(
            "[metrics]\ntextfile = 'metrics.prom'\n[backup.main]\nurl = 'file://{}/'\nmatch = '*/*.meta'\nevery = '100ms'\n",
            agent.path("store").display()
        ));
        agent.start();
        let write = |name: &str, content: &str, modified: SystemTime| {
            File::open(agent.write(&format!("store/{name}"), content))
                .unwrap()
                .set_modified(modified)
                .unwrap();
        };
        agent.await_reason("backup:main", "NoBackups");

        let now = SystemTime::now();
        write("old/a.meta", "x", UNIX_EPOCH + Duration::from_secs(1_000_000_007));
        write("new/empty.meta", "", now);
        write("new/a.gz", "x", now);
        write("control/a.meta", "x", now);
        write("future/a.meta", "x", now + Duration::from_secs(86400));
        assert!(agent.check("backup:main").message.contains("old/a.meta"));
        assert_eq!(agent.cli(&["check", "backup"]).code, 1);
        agent.await_reason("backup:main", "Stale");
        wait::until("the metrics give its time", || {
            std::fs::read_to_string(agent.path("metrics.prom")).is_ok_and(|text| text.contains(" 1000000007"))
        });

        write("new/a.meta", "x", now);
        assert!(agent.await_reason("backup:main", "Ok").message.contains("new/a.meta"));
    });
}
