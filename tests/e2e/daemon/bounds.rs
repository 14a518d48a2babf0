//! The agent's cost does not grow with its config, or with what others do.

use std::fs;
use std::os::unix::net::UnixStream;

use hostkeel_tests::agent::Agent;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::shell;
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::wait;

use crate::mounts::disk::{in_sandbox, mount_silent_filesystem};

fn threads(agent: &Agent) -> usize {
    fs::read_dir(format!("/proc/{}/task", agent.pid())).unwrap().count()
}

#[test]
fn threads_grow_neither_with_sections_nor_with_reloads_nor_with_files_on_a_hung_disk() {
    in_sandbox(|| {
        let (imds, _server) = (Imds::fresh(3600), mount_silent_filesystem("/mnt/hung"));
        let config = |round: usize| -> String {
            let file = |number| {
                let dir = if number % 2 == 0 { "run/files" } else { "/mnt/hung" };
                format!("[file.f{number}]\nsource = 'source'\ntargets = '{dir}/{number}/{round}'\n")
            };
            let token =
                |number| imds.section_for(&format!("t{number}"), &format!("https://r{number}.example"));
            (0..200).flat_map(|number| [token(number), file(number)]).collect()
        };
        let mut agent = Agent::new(&config(0));
        agent.write("source", "content");
        agent.start();
        agent.cli(&["wait", "--timeout", "2m", "token", "file:f198"]).success();
        for round in 1..10 {
            agent.reload(&config(round));
            assert!(threads(&agent) <= 32, "{} threads", threads(&agent));
        }
        wait::until("the healthy disk is served", || agent.path("run/files/198/9").exists());
        assert!(agent.await_reason("file:f199", "PublishFailed").message.contains("does not answer"));
        assert!(threads(&agent) <= 32, "{} threads", threads(&agent));
    });
}

#[test]
fn many_certificates_on_a_hung_disk_delay_no_token() {
    in_sandbox(|| {
        let (imds, _server) = (Imds::fresh(4), mount_silent_filesystem("/mnt/hung"));
        // Through a symlink, the agent cannot tell that the paths share a disk.
        shell("ln -s hung /mnt/link");
        let cert = |number| format!("[cert.c{number}]\npaths = '/mnt/link/{number}.crt'\n");
        let agent = Agent::running(&(imds.section("t") + &String::from_iter((0..400).map(cert))));
        let mut token = agent.token("t");
        for _ in 0..4 {
            token = agent.next_token("t", &token);
            assert!(threads(&agent) <= 32, "{} threads", threads(&agent));
        }
        assert!(!agent.log().contains("token:t fail"));
    });
}

#[test]
fn idle_clients_of_the_control_socket_stop_neither_tokens_nor_commands() {
    isolated(|| {
        let imds = Imds::fresh(4);
        let agent = Agent::running(&imds.section("t"));
        shell(&format!(
            "prlimit --pid {} --nofile=1024; prlimit --pid {} --nofile=4096",
            agent.pid(),
            std::process::id()
        ));
        let _clients: Vec<_> =
            (0..1100).map(|_| UnixStream::connect(agent.path("run/control.sock")).unwrap()).collect();
        agent.next_token("t", &agent.token("t"));
        assert!(fs::read_dir(format!("/proc/{}/fd", agent.pid())).unwrap().count() < 200);
        agent.await_reason("token:t", "Ok");
        assert!(!agent.log().contains("Too many open files"));
    });
}

#[test]
fn a_config_beyond_the_limits_is_refused_in_little_memory() {
    let sections = |count| {
        (0..count).map(|number| format!("[reach.r{number}]\nurl = 'tcp://127.0.0.1:1'\n")).collect::<String>()
    };
    let agent = Agent::new(&sections(2000));
    agent.cli(&["validate"]).success();
    for config in [sections(15_000), (0..100_000).map(|number| format!("[t{number}]\n")).collect()] {
        agent.configure(&config);
        let command = agent.command(&["validate"]);
        let limited = format!(
            "prlimit --data=50000000 {:?} --config {:?} validate 2>&1; echo $?",
            command.get_program(),
            agent.path("hostkeel.toml")
        );
        let output = shell(&format!("set +e; {limited}"));
        assert!(output.contains("limit of") && output.ends_with('2'), "{output}");
    }
}

#[test]
fn a_silent_name_server_costs_one_thread_for_each_name() {
    isolated(|| {
        let name_server = std::net::UdpSocket::bind("127.0.0.1:53").unwrap();
        let reach = |number| format!("[reach.r{number}]\nurl = 'tcp://api.example:1'\ntimeout = '1s'\n");
        let mut agent = Agent::new(&String::from_iter((0..100).map(reach)));
        for (name, content) in [("resolv.conf", "nameserver 127.0.0.1\n"), ("nsswitch.conf", "hosts: dns\n")]
        {
            shell(&format!("mount --bind {} /etc/{name}", agent.write(name, content).display()));
        }
        agent.start();
        agent.await_reason("reach:r99", "DnsFailed");
        assert!(threads(&agent) <= 32, "{} threads", threads(&agent));
        drop(name_server);
    });
}
