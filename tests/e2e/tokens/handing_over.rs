//! The formats, `token` and `exec`, and what other users can and cannot do.

use std::fs;
use std::process::Command;

use hostkeel_tests::agent::{Agent, binary};
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::process::{Output, shell};
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::wait;

#[test]
fn files_and_commands_give_the_same_token_in_each_format() {
    isolated(|| {
        let imds = Imds::caching(3600);
        let mut agent = Agent::new(&(imds.section("t") + "formats = ['header', 'env']"));
        assert_eq!(
            [&["token", "t"][..], &["exec", "t", "--", "true"], &["token", "other"]]
                .map(|words| agent.cli(words).code),
            [1, 1, 2]
        );
        agent.start();
        agent.await_reason("token:t", "Ok");
        let (token, read) =
            (agent.token("t"), |file| fs::read_to_string(agent.token_file("t", file)).unwrap());
        assert_eq!(read("header"), format!("Authorization: Bearer {token}\n"));
        assert_eq!(read("env"), format!("AZURE_ACCESS_TOKEN={token}\n"));
        for format in ["token", "token.json", "header", "env"] {
            assert_eq!(agent.cli(&["token", "t", "--format", format]).success(), read(format));
        }
        let json = agent.cli(&["token", "t", "--format", "json"]).json();
        let expiry =
            jiff::Timestamp::from_second(imds::claims(&token).unwrap()["exp"].as_i64().unwrap()).unwrap();
        assert_eq!(
            (&json["token"], &json["expires_at"]),
            (&token.clone().into(), &expiry.to_string().into())
        );

        let child = agent.cli(&["exec", "t", "--", "sh", "-c", "printf %s $AZURE_ACCESS_TOKEN; exit 7"]);
        assert_eq!((child.code, child.stdout), (7, token));
        assert_eq!(agent.cli(&["exec", "t", "--", "no-such-program"]).code, 127);

        agent.reload(&imds.section("t"));
        agent.await_reason("token:t", "Ok");
        assert_eq!(agent.path("run/tokens/t").read_dir().unwrap().count(), 2);
    });
}

#[test]
fn another_user_reads_only_the_tokens_of_its_group_and_can_change_nothing() {
    isolated(|| {
        let imds = Imds::caching(3600);
        let agent = Agent::running(&format!(
            "{}group = '10011'\n{}",
            imds.section("shared"),
            imds.section_for("private", "other")
        ));
        agent.cli(&["wait"]).success();
        let as_user = other_user(&agent);
        for allowed in ["cat run/tokens/shared/token", "hostkeel token shared"] {
            assert_eq!(as_user(allowed).success(), agent.token("shared"));
        }
        let environment = format!("cat /proc/{}/environ", agent.pid());
        for refused in [
            "cat run/tokens/private/token",
            "hostkeel token private",
            "ls run/private",
            "ls state",
            "echo x > run/tokens/shared/token",
            "rm -f run/tokens/shared/token",
            "ln -s /etc/passwd run/tokens/shared/header",
            "flock -n run/private/agent.lock true",
            "hostkeel status",
            "hostkeel refresh shared",
            "hostkeel pause",
            &environment,
        ] {
            let output = as_user(refused);
            assert!(output.code != 0 && output.stdout.is_empty(), "{refused}: {output:?}");
        }
        assert_eq!((agent.cli(&["status"]).code, imds.server.requests().len()), (0, 2));
    });
}

#[test]
fn a_token_of_an_earlier_config_is_handed_to_nobody_and_obeys_a_tighter_mode() {
    isolated(|| {
        let imds = Imds::caching(3600);
        let config = |resource, keys| imds.section_for("t", resource) + keys;
        let shared = "group = '10011'\nformats = ['header']";
        let agent = Agent::running(&config("old", shared));
        let (old, as_user) = (agent.token("t"), other_user(&agent));
        imds.set_fault(Some(imds::error(500, "down")));
        agent.reload(&config("new", shared));
        agent.await_reason("token:t", "Missing");
        assert_eq!(as_user("cat run/tokens/t/token").success(), old);
        assert_eq!((as_user("hostkeel token t").code, as_user("hostkeel exec t -- true").code), (1, 1));

        agent.reload(&config("new", "group = '10011'"));
        wait::until("the format goes", || !agent.token_file("t", "header").exists());
        assert_eq!(agent.token("t"), old);
        agent.reload(&config("new", ""));
        wait::until("the group is shut out", || as_user("cat run/tokens/t/*").stdout.is_empty());

        imds.set_fault(None);
        agent.reload(&config("new", shared));
        agent.await_reason("token:t", "Ok");
        assert_eq!(as_user("hostkeel token t").success(), agent.next_token("t", &old));
    });
}

/// Runs a script beside the agent's config, as the user and group 10011.
pub fn other_user(agent: &Agent) -> impl Fn(&str) -> Output + use<> {
    let dir = agent.path("");
    shell(&format!("chmod 755 {dir:?} && mount -t tmpfs tmpfs /mnt && install {:?} /mnt/hostkeel", binary()));
    move |script| {
        let mut command = Command::new("setpriv");
        command.args(["--reuid=10011", "--regid=10011", "--clear-groups", "sh", "-c"]);
        command.arg(script.replace("hostkeel", "/mnt/hostkeel --config hostkeel.toml"));
        Output::of(command.current_dir(&dir))
    }
}
