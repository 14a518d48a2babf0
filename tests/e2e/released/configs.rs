//! Every config that loaded still loads, and means the same.

use std::fs;
use std::os::unix::fs::MetadataExt;

use hostkeel_tests::agent::{Agent, Condition};
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::{sandbox, wait};

use super::read;

#[track_caller]
fn assert_valid(agent: &Agent, config: impl AsRef<[u8]>) {
    agent.write("hostkeel.toml", &config);
    let output = agent.cli(&["validate"]);
    assert_eq!(output.code, 0, "{}\n{}", String::from_utf8_lossy(config.as_ref()), output.stderr);
}

#[test]
fn every_key_loads_and_every_section_gets_its_subject() {
    sandbox::isolated(|| {
        let (mut agent, config) = (Agent::new(""), read("configs/every-key.toml"));
        assert_valid(&agent, &config);
        agent.start();
        let sections = config.lines().filter_map(|line| line.strip_prefix('[')?.strip_suffix(']'));
        let subjects = sections.filter(|name| name.contains('.')).map(|name| name.replace('.', ":"));
        for subject in subjects.chain(["mount:/", "route:kernel"].map(String::from)) {
            wait::until(&subject, || agent.condition(&subject).is_some());
        }
    });
}

#[test]
fn every_spelling_and_every_shipped_example_loads() {
    sandbox::isolated(|| {
        let (agent, spellings) = (Agent::new(""), read("configs/spellings.txt"));
        let (base, lines) = spellings.split_once("\n\n").unwrap();
        for line in lines.lines() {
            assert_valid(&agent, format!("{base}\n{line}\n"));
        }
        for name in ["kops-azure", "kops-openstack", "kubeadm"] {
            assert_valid(&agent, read(&format!("configs/example-{name}.toml")));
        }
        assert_valid(&agent, format!("reach.{}.url = 'tcp://localhost:1'", "a".repeat(128)));
        assert_valid(&agent, "");
        fs::remove_file(agent.path("hostkeel.toml")).unwrap();
        agent.cli(&["validate"]).success();
    });
}

#[test]
fn every_encoding_and_line_end_loads() {
    sandbox::isolated(|| {
        let (agent, config) = (Agent::new(""), read("configs/every-key.toml") + "# é\n");
        let windows = format!("\u{feff}{}", config.replace('\n', "\r\n"));
        assert_valid(&agent, &windows);
        assert_valid(&agent, format!("\u{feff}{windows}"));
        assert_valid(&agent, config.replace('\n', "\r"));
        for bytes_of in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_valid(&agent, windows.encode_utf16().flat_map(bytes_of).collect::<Vec<_>>());
        }
    });
}

#[test]
fn drop_ins_merge_in_order_and_unusual_spellings_mean_what_they_did() {
    sandbox::isolated(|| {
        let imds = Imds::caching(3600);
        let section = imds.section_for("t", "https://storage.azure.com/.default");
        let mut agent = Agent::new(&format!("{section}mode = 'replaced before it is read'"));
        agent.write("conf.d/1.toml", "[token.t]\nmode = '0400'\nformats = 'HEADER'\nclient_id = ' C '");
        agent.write("conf.d/2.toml", "token.t = { mode = 0o440, owner = 12, group = '34' }");
        agent.write("conf.d/3.toml", "[file.f]\nsource = 'source'\ntargets = '../copy'");
        agent.write("conf.d/source", "text");
        for ignored in ["conf.d/.hidden.toml", "conf.d/4.toml.bak"] {
            agent.write(ignored, "not TOML");
        }
        agent.start();
        for subject in ["token:t", "file:f"] {
            agent.await_reason(subject, "Ok");
        }
        let claims = imds::claims(&agent.token("t")).unwrap();
        assert!(claims["aud"] == "https://storage.azure.com" && claims["appid"] == "C", "{claims}");
        let header = agent.token_file("t", "header").metadata().unwrap();
        assert_eq!((header.mode() & 0o777, header.uid(), header.gid()), (0o440, 12, 34));
        assert_eq!(agent.path("copy").metadata().unwrap().mode() & 0o777, 0o644);
        assert!(Condition::find(&agent.cli(&["status", "--json"]).json(), "route:kernel").is_none());
    });
}
