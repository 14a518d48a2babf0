//! SIGHUP.

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::sandbox::isolated;

#[test]
fn a_reload_disturbs_only_the_sections_that_changed() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let agent = Agent::running(&["stays", "changes", "leaves"].map(|name| imds.section(name)).concat());
        agent.cli(&["wait"]).success();
        let (since, stays, changes) =
            (agent.condition("token:stays").unwrap().since, agent.token("stays"), agent.token("changes"));

        agent.write("conf.d/new.toml", imds.section("arrives"));
        agent.reload(&(imds.section("stays") + &imds.section_for("changes", "other")));
        agent.cli(&["wait", "token", "token:arrives"]).success();
        assert_eq!((agent.condition("token:stays").unwrap().since, agent.token("stays")), (since, stays));
        assert_ne!(agent.token("changes"), changes);
        assert!(agent.condition("token:leaves").is_none());
        assert_eq!(agent.path("run/tokens/leaves").read_dir().unwrap().count(), 0);
        assert_eq!(imds.server.requests().len(), 5);
    });
}

#[test]
fn a_bad_config_is_refused_and_the_old_one_runs_on() {
    isolated(|| {
        let imds = Imds::fresh(3600);
        let good = imds.section("t");
        let agent = Agent::running(&good);
        for (bad, cause) in [
            (format!("{good}moed = '0600'"), "`mode`"),
            ("[token.".into(), "hostkeel.toml:4"),
            (format!("state_dir = 'moved'\n{good}"), "needs a restart"),
        ] {
            agent.reload(&bad);
            assert!(agent.await_reason("agent:self", "ReloadRefused").message.contains(cause));
            agent.cli(&["refresh", "t"]).success();
            assert_eq!(agent.cli(&["token", "t"]).success(), agent.token("t"));
        }
        agent.reload(&good);
        agent.await_reason("agent:self", "Ok");
    });
}
