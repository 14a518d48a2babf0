//! Cases in which a prune could delete a live route on Azure.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::sandbox;

use super::arm::{Arm, elsewhere, error, instance, nic};
use super::{APPLY, FORCE, PODS, verdicts};

#[test]
fn a_subnet_that_does_not_name_its_users_proves_nothing() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        arm.world().hides_subnet_users = true;
        arm.world().holders.insert(elsewhere("networkInterfaces"), "10.0.0.50".into());
        arm.put_route("far", "100.96.50.0/24", "10.0.0.50").unwrap();
        let agent = Agent::new(&arm.config());
        assert_eq!(verdicts(&agent, ["100.96.50.", "100.96.1."]), ["unknown", "ok"]);
        assert_eq!(agent.cli(&FORCE).code, 3);
        assert!(arm.deletions().is_empty());
    });
}

#[test]
fn a_next_hop_that_comes_back_after_the_first_deletion_keeps_its_route() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        arm.world().holders.retain(|id, _| ![instance(0), instance(1)].contains(id));
        arm.meddle(|request, world| {
            if request.method == "DELETE" {
                world.holders.insert(instance(1), "10.0.0.11".into());
            }
            None
        });
        let log = Agent::new(&arm.config()).cli(&APPLY).success();
        assert_eq!(arm.deletions(), ["node0"]);
        assert!(log.contains("keeping 100.96.1.0/24 via 10.0.0.11") && log.contains("deleted 1;"), "{log}");
    });
}

#[test]
fn routes_that_are_not_judged_do_not_weaken_the_guard() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        arm.world().holders = [(nic("bastion"), "10.0.0.200".into())].into();
        for n in 4..8 {
            arm.world().routes.insert(format!("drop{n}"), (format!("100.96.{n}.0/24"), "None".into()));
        }
        let refusal = Agent::new(&arm.config()).cli(&APPLY);
        assert!(refusal.code == 1 && refusal.stderr.contains("4 of the 4"), "{refusal:?}");
        assert!(arm.deletions().is_empty());
    });
}

#[test]
fn a_block_of_addresses_is_in_use_and_one_that_cannot_be_read_is_doubt() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        arm.put_route("inside", "100.96.50.0/24", "10.0.0.47").unwrap();
        arm.put_route("outside", "100.96.51.0/24", "10.0.0.48").unwrap();
        let agent = Agent::new(&arm.config());
        for (address, expected) in [("10.0.0.32/28", ["ok", "stale"]), ("10.0.0.32-47", ["unknown"; 2])] {
            arm.world().holders.insert(nic("block"), address.into());
            assert_eq!(verdicts(&agent, ["100.96.50.", "100.96.51."]), expected);
        }
        assert_eq!(agent.cli(&FORCE).code, 3);
        assert!(arm.deletions().is_empty());
    });
}

#[test]
fn a_scale_set_that_answers_404_is_empty_unless_the_subnet_says_otherwise() {
    sandbox::isolated(|| {
        let arm = Arm::cluster();
        arm.meddle(|request, _| {
            let is_scale_set = request.url.path().to_lowercase().ends_with("/nodes/networkinterfaces");
            is_scale_set.then(|| error(404, "ParentResourceNotFound"))
        });
        let agent = Agent::new(&arm.config());
        assert_eq!(agent.check(PODS).state, "unknown");
        arm.world().holders.retain(|id, _| *id == nic("master"));
        assert_eq!(agent.check(PODS).reason, "StaleRoute");
    });
}
