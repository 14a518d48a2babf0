use std::fs;
use std::path::Path;

use super::Config;
use crate::config::{Error, Subject};
use crate::token::config::{Format, Issuer};

const AZURE: &str = "[token.a]\nissuer = 'azure'\nresource = 'r'\n";

fn parse(text: &str) -> Result<Config, Error> {
    Config::parse(Path::new("/etc/h.toml"), text)
}

#[test]
fn no_file_at_all_means_the_defaults() {
    let config = Config::load(Path::new("/nowhere/hostkeel.toml")).unwrap();
    assert_eq!(config.runtime_dir, Path::new("/run/hostkeel"));
    assert_eq!(
        Vec::from_iter(config.sections.into_keys()),
        [Subject::host_mounts(), Subject::kernel_routes()]
    );
}

#[test]
fn drop_ins_merge_in_name_order_and_paths_follow_the_file_that_names_them() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("conf.d")).unwrap();
    for (name, text) in [
        ("h.toml", "state_dir = 'state'\n[token.k]\nissuer = 'keystone'\ncloud = 'main'\nformats = ['env']"),
        ("conf.d/20.toml", "token.k.cloud = 'twenty'"),
        ("conf.d/10.toml", "[token.k]\ncloud = 'ten'\ncredentials = 'c.yaml'\nformats = ['header']"),
        ("conf.d/30.toml.dpkg-old", "broken"),
        ("conf.d/.#40.toml", "broken"),
    ] {
        fs::write(dir.path().join(name), text).unwrap();
    }
    let config = Config::load(&dir.path().join("h.toml")).unwrap();
    let token = config.token("k").unwrap();
    let Issuer::Keystone(keystone) = &token.issuer else { panic!("{token:?}") };
    assert_eq!(config.state_dir, dir.path().join("state"));
    assert_eq!(keystone.cloud.as_deref(), Some("twenty"));
    assert_eq!(keystone.credentials, Some(dir.path().join("conf.d/c.yaml")));
    assert_eq!(token.formats, [Format::Token, Format::Json, Format::Header]);
}

#[test]
fn a_mistake_is_named_by_file_and_line() {
    let token = |line| format!("{AZURE}{line}");
    let rows = [
        (
            "\nRuntime-Dir = 'x'".into(),
            ":2: unknown key `Runtime-Dir`; the nearest valid key is `runtime_dir`",
        ),
        ("[tokens.a]".into(), ":1: unknown key `tokens`; the nearest valid key is `token`"),
        (
            "[token.a]\nisuer = 'azure'".into(),
            ":2: unknown key `token.a.isuer`; the nearest valid key is `issuer`",
        ),
        ("\n[token.a]\nissuer = 'azure'".into(), ":2: `token.a.resource`: is missing"),
        ("[token]\nissuer = 'azure'".into(), ":2: `token.issuer`: belongs in a named section"),
        ("[token.'../x']".into(), "a name matches"),
        ("[route.kernel]".into(), "this name is taken"),
        ("startup_grace = 30".into(), "must be a duration in quotes"),
        ("hook_timeout = '0s'".into(), "must be at least 10ms"),
        ("on_condition = 'echo hi'".into(), "must be a list of strings"),
        ("state_dir = “/x”".into(), "typographic quotes"),
        ("[identity_endpoint]\nlisten = '0.0.0.0:1'".into(), "must be a loopback address"),
        (token("mode = 640"), ":4: `token.a.mode`: must be octal"),
        (token("mode = '4755'"), "must be octal"),
        (token("group = 'no-such-group'"), "does not know"),
        (token("cloud = 'x'"), "applies only with issuer = \"keystone\""),
        (token("client_id = 'a'\nobject_id = 'b'"), "give only one"),
        (token("formats = ['clouds.yaml']"), "only a Keystone token"),
        (token("imds_url = 'http://u:p@127.0.0.1'"), "must not hold a user name"),
        (token("max_state = 'ok'"), ":4: `token.a.max_state`: must be \"warn\" or \"fail\""),
        (token("max_stat = 'warn'"), "the nearest valid key is `max_state`"),
        ("[token.a]\nissuer = 'aws'".into(), ":2: `token.a.issuer`: must be \"azure\" or \"keystone\""),
        ("\n[identity_endpoint]".into(), ":2: `identity_endpoint.secret_file`: is missing"),
        ("metrics = 1".into(), ":1: `metrics`: must be a table"),
        (token("state_dir = '/x'"), "`state_dir` belongs at the top of the file"),
        (format!("a = {}", "[".repeat(100_000)), ":1: it nests deeper than the limit of 80"),
        (format!("{}b = 1", "a.".repeat(100_000)), ":1: it nests deeper than the limit of 80"),
    ];
    for (text, expected) in rows {
        let error = parse(&text).unwrap_err().to_string();
        assert!(error.starts_with("/etc/h.toml:") && error.contains(expected), "{error}");
    }
}

#[test]
fn a_credential_file_given_as_the_config_is_not_quoted() {
    for text in
        ["password=hunter2", "password = \"hunter2", "export OS_PASSWORD=hunter2", "password: hunter2"]
    {
        assert!(!parse(text).unwrap_err().to_string().contains("hunter2"), "{text}");
    }
}

#[test]
fn other_spellings_give_the_same_config() {
    let clean = parse(&format!("{AZURE}mode = '0600'\ngroup = '0'\nformats = ['env']")).unwrap();
    let typed =
        "  [ token.\"a\" ]\nissuer=\" Azure \"\nresource='r/.default'\nmode=0o600\ngroup=0\nformats='ENV'";
    assert_eq!(parse(typed).unwrap(), clean);
}

#[test]
fn the_directories_are_salvaged_from_a_broken_config() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("h.toml");
    fs::write(&path, "oops [\nruntime_dir = 'run'\n[token.").unwrap();
    assert_eq!(Config::salvage(&path).unwrap().runtime_dir, dir.path().join("run"));
}
