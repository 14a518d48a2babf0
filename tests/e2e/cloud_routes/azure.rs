//! Finding and pruning stale routes in an Azure route table.

use std::os::unix::net::UnixDatagram;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::process::shell;
use hostkeel_tests::{sandbox, wait};

use super::arm::{Arm, elsewhere, error, instance, nic};
use super::{APPLY, FORCE, PODS, verdicts};

#[test]
fn the_route_that_blocks_a_new_node_is_named_and_after_the_prune_the_new_one_is_accepted() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        let agent =
            Agent::running(&(arm.config() + "every = '300ms'\ngrace = '1s'\n[metrics]\ntextfile = 'm.prom'"));
        agent.await_reason(PODS, "Ok");
        arm.world().holders.insert(instance(7), "10.0.0.17".into());
        arm.world().holders.remove(&instance(0));
        assert_eq!(arm.put_route("node7", "100.96.0.0/24", "10.0.0.17"), Err("RouteConflict".into()));

        let stale = agent.await_reason(PODS, "StaleRoute");
        assert!(stale.message.starts_with("route 100.96.0.0/24 via 10.0.0.10 (node0) blocks 100.96.0.0/24"));
        wait::until("the metrics count it", || {
            let metrics = std::fs::read_to_string(agent.path("m.prom")).unwrap_or_default();
            metrics.contains("stale_routes{subject=\"cloud_routes:pods\"} 1")
        });
        assert!(agent.cli(&APPLY[..3]).success().starts_with("would delete 100.96.0.0/24 via 10.0.0.10"));
        assert!(arm.deletions().is_empty());

        let undo = "az network route-table route create --subscription s --resource-group cluster \
                    --route-table-name t --name node0 --address-prefix 100.96.0.0/24 \
                    --next-hop-type VirtualAppliance --next-hop-ip-address 10.0.0.10\n";
        shell("mount -t tmpfs tmpfs /run && mkdir -p /run/systemd/journal");
        let (journal, mut entry) = (UnixDatagram::bind("/run/systemd/journal/socket").unwrap(), [0; 4096]);
        assert!(agent.cli(&APPLY).success().contains(undo));
        journal.set_nonblocking(true).unwrap();
        // The first is empty: it only finds out whether the journal is there.
        while journal.recv(&mut entry).expect("the deletion is in the journal") == 0 {}
        assert!(String::from_utf8_lossy(&entry).contains(undo));
        assert_eq!(arm.deletions(), ["node0"]);
        assert_eq!(arm.put_route("node7", "100.96.0.0/24", "10.0.0.17"), Ok(()));
        agent.await_reason(PODS, "Ok");
    });
}

#[test]
fn routes_that_are_not_surely_dead_are_left_alone() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        arm.world().holders.insert(elsewhere("loadBalancers"), "10.0.0.50".into());
        arm.world().holders.insert(elsewhere("azureFirewalls"), "10.0.0.51".into());
        for (name, prefix, hop) in [
            ("balanced", "100.96.50.0/24", "10.0.0.50"),
            ("inspected", "100.96.51.0/24", "10.0.0.51"),
            ("peered", "100.96.52.0/24", "10.9.0.4"),
            ("other-cluster", "172.16.0.0/24", "10.0.0.99"),
            ("node1____1009653024", "100.96.53.0/24", "10.0.0.11"),
        ] {
            arm.put_route(name, prefix, hop).unwrap();
        }
        let agent = Agent::new(&arm.config());
        assert_eq!(
            verdicts(
                &agent,
                ["100.96.50.", "100.96.51.", "100.96.52.", "172.16.", "100.96.53.", "100.96.1."]
            ),
            ["ok", "ok", "ignored", "ignored", "conflicting", "conflicting"]
        );
        let found = agent.check(PODS);
        assert_eq!((found.state.as_str(), found.reason.as_str()), ("warn", "ConflictingRoutes"));
        assert_eq!(agent.cli(&FORCE).success(), "nothing to delete\n");
        assert!(arm.deletions().is_empty());
    });
}

#[test]
fn more_than_half_needs_force() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        arm.world().holders.retain(|id, _| *id == nic("master"));
        let agent = Agent::new(&arm.config());
        let refusal = agent.cli(&APPLY);
        assert!(refusal.code == 1 && refusal.stderr.contains("3 of the 4"), "{refusal:?}");
        assert!(arm.deletions().is_empty());
        agent.cli(&FORCE).success();
        assert_eq!(arm.world().routes.keys().collect::<Vec<_>>(), ["node3"]);
    });
}

#[test]
fn a_route_that_comes_back_to_life_during_a_prune_is_kept() {
    sandbox::isolated(|| {
        // At the second look, and at the last read before the deletion.
        for (moment, count, code) in [("/routeTables/t", 2, 0), ("/routes/node0", 1, 1)] {
            let (arm, mut seen) = (Arm::cluster(), 0);
            arm.world().holders.remove(&instance(0));
            arm.meddle(move |request, world| {
                seen += usize::from(request.url.path().ends_with(moment));
                if seen == count {
                    world.holders.insert(instance(0), "10.0.0.10".into());
                    world.routes.get_mut("node0").unwrap().1 = "10.0.0.11".into();
                }
                None
            });
            assert_eq!(Agent::new(&arm.config()).cli(&APPLY).code, code);
            assert!(arm.deletions().is_empty());
        }
    });
}

#[test]
fn a_refused_deletion_names_the_right_that_it_needs() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        arm.world().holders.remove(&instance(0));
        arm.meddle(|request, _| (request.method == "DELETE").then(|| error(403, "AuthorizationFailed")));
        let refusal = Agent::new(&arm.config()).cli(&APPLY);
        assert!(refusal.code == 1 && refusal.stderr.contains("routeTables/routes/delete"), "{refusal:?}");
    });
}

#[test]
fn within_the_grace_the_daemon_stays_ok_and_check_does_not() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        let agent = Agent::running(&(arm.config() + "every = '200ms'"));
        agent.await_reason(PODS, "Ok");
        // As a look begins: a listing that changes half-way is rightly doubted.
        arm.meddle(|request, world| {
            if request.url.path().ends_with("/routeTables/t") {
                world.holders.remove(&instance(0));
            }
            None
        });
        wait::until("the agent has looked", || {
            agent
                .condition(PODS)
                .is_some_and(|found| found.reason == "Ok" && found.message.contains("within the grace"))
        });
        assert_eq!(agent.check(PODS).reason, "StaleRoute");
    });
}

#[test]
fn a_failed_look_at_a_deletion_under_way_is_no_failure_to_delete() {
    sandbox::isolated(|| {
        let (arm, mut after_delete) = (Arm::cluster(), false);
        arm.world().holders.remove(&instance(0));
        arm.meddle(move |request, _| {
            std::mem::replace(&mut after_delete, request.method == "DELETE")
                .then(|| error(503, "ServerTimeout"))
        });
        assert!(Agent::new(&arm.config()).cli(&APPLY).success().contains("deleted 1;"));
    });
}

#[test]
fn a_cloud_that_lacks_the_newest_api_versions_is_asked_for_those_that_it_has() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        arm.meddle(|request, _| {
            let is_too_new = request.query("api-version").unwrap().as_str() > "2019-07-01";
            is_too_new.then(|| error(400, "NoRegisteredProviderFound"))
        });
        let checked = Agent::new(&arm.config()).check(PODS);
        assert!(checked.reason == "Ok" && checked.message == "routes: 4 live", "{checked:?}");
    });
}
