//! Every format ends in the same value, however it was saved.

use super::*;

const YAML: &str = "clouds:\n  c:\n    auth:\n      auth_url: https://k\n      username: u\n      password: \"p#\"\n      \
                    project_id: n\n      domain_name: d\n    region_name: r\n";
const OPENRC: &str = "export OS_AUTH_URL=https://k\nexport OS_USERNAME=u\nexport OS_PASSWORD=\"p#\"\n\
                      export OS_TENANT_ID=n\nexport OS_DOMAIN_NAME=d\nexport OS_REGION_NAME=r\n";
const CLOUD_CONF: &str = "[Global]\nauth-url=https://k\nusername=u\npassword=\"p#\"\ntenant-id=n\ndomain-id=\n\
                          domain-name=d\nregion=r\n[Global \"other\"]\nregion=x\n[LoadBalancer]\nusername=\\x\n";
const KOPS: &str = "[Default]\nidentity=https://k\nuser=u\nuser_id=\npassword=\"p#\"\ntenant_id=n\ndomain_name=d\n\
                    [Swift]\nservice_type=object-store\nregion=r\n";

pub const SAMPLES: [&str; 4] = [YAML, OPENRC, CLOUD_CONF, KOPS];

fn clean() -> Credentials {
    let credentials = Node::new(YAML).load();
    assert_eq!(credentials.method, password(by_name("u", "d"), Scope::Project(Named::Id("n".into()))));
    assert_eq!((credentials.secret.expose(), credentials.region.as_deref()), ("p#", Some("r")));
    credentials
}

fn with_names(text: &str, change: fn(&str) -> String) -> String {
    let line = |line: &str| {
        let (name, value) = line.split_at(line.find(['=', ':']).unwrap_or(line.len()));
        format!("{}{value}\n", change(name))
    };
    text.lines().map(line).collect()
}

#[test]
fn every_format_saved_in_every_way_gives_the_same_credentials() {
    for text in SAMPLES.into_iter().chain([OPENRC.replace("export ", "").as_str()]) {
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved = [
            text.into(),
            text.trim_end().into(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
            format!("\n# It's for clouds: and [Global], OS_X=1\n\n{}", text.replace('\n', " \t\n\n")),
            text.lines().map(|line| format!("  {line}\n")).collect(),
            text.replace('=', " = "),
            text.replace("https://k", "\"https://k\"  # Keystone"),
            with_names(text, str::to_uppercase),
            with_names(text, str::to_lowercase),
        ];
        for bytes in saved.map(String::into_bytes).into_iter().chain([utf16]) {
            let shown = String::from_utf8_lossy(&bytes);
            assert_eq!(
                Node::new(&bytes).try_load().map_err(|error| error.to_string()),
                Ok(clean()),
                "{shown}"
            );
        }
    }
}

#[test]
fn the_environment_serves_only_where_no_file_is_named() {
    let mut node = Node::new(YAML);
    let variables = OPENRC.lines().filter_map(|line| line.strip_prefix("export ")?.split_once('='));
    node.environment = variables.map(|(name, value)| (name.into(), value.replace('"', ""))).collect();
    let path = node.config.credentials.take().unwrap();
    assert_eq!(node.load(), clean());

    node.environment.clear();
    node.assert_refused("there is no `credentials` key");
    node.environment = [("OS_CLOUD", "c"), ("OS_CLIENT_CONFIG_FILE", path.to_str().unwrap())]
        .map(|(name, value)| (name.into(), value.into()))
        .into();
    assert_eq!(node.load(), clean());

    let mut node = Node::new(OPENRC);
    node.environment.insert("OS_TRUST_ID".into(), "t".into());
    assert_eq!(node.load(), clean());
}

#[test]
fn use_clouds_fills_in_what_cloud_conf_lacks() {
    let conf = "[Global]\nuse-clouds=true\nclouds-file=other\ncloud=c\nregion=r\n";
    let yaml = YAML.replace("region_name: r", "region_name: x\n  more: {}");
    assert!(matches!(Node::new(conf).try_load(), Err(Error::Absent(_))));
    assert_eq!(Node::new(conf).with("other", &yaml).load(), clean());
    assert_eq!(Node::new(conf.replace("=true", "")).with("other", &yaml).load(), clean());
    Node::new(conf.replace("true", "false")).with("other", yaml).assert_refused("no auth_url");
}

#[test]
fn a_trustee_logs_in_to_the_trust() {
    let node =
        Node::new("[Global]\nauth-url=https://k\nuser-id=x\ntrustee-id=u\ntrustee-password=p\ntrust-id=t");
    assert_eq!(node.load().method, password(Named::Id("u".into()), Scope::Trust("t".into())));
}

#[test]
fn a_secret_is_read_as_its_own_program_reads_it_and_a_doubt_gives_the_line() {
    let gcfg = "[Global]\nauth-url=https://k\nuser-id=u\npassword=";
    let go_ini = "[Default]\nidentity=https://k\nuser_id=u\npassword=";
    let openrc = "\nOS_AUTH_URL=https://k\nOS_USER_ID=u\nexport OS_PASSWORD=";
    for (head, typed, read, is_doubted) in [
        (gcfg, r#""ab#c\"d""#, "ab#c\"d", false),
        (gcfg, r#"" a\\\t" ; why"#, " a\\\t", false),
        (gcfg, "a \"b\" c=\\\nd", "a b c=d", false),
        (gcfg, "ab#cd", "ab", true),
        (gcfg, "ab;cd", "ab", true),
        (gcfg, "'ab'", "'ab'", true),
        (go_ini, r#"a\b"c"#, r#"a\b"c"#, false),
        (go_ini, "`a#\"b`", "a#\"b", false),
        (go_ini, "\"\"\"a;b\"\"\"", "a;b", false),
        (go_ini, "'ab' # why", "ab", false),
        (go_ini, "ab#cd", "ab", true),
        (openrc, "ab#cd", "ab#cd", false),
        (openrc, "ab$MARKER", "ab", true),
        (openrc, "ab;MARKER", "ab", true),
        (openrc, "ab MARKER", "ab", true),
    ] {
        let node = Node::new(format!("{head}{typed}\n"));
        let Credentials { secret, warnings, .. } = node.load();
        assert_eq!((secret.expose(), warnings.len()), (read, usize::from(is_doubted)), "{head}{typed}");
        assert!(
            warnings.iter().all(|warning| warning.contains("line 4") && !warning.contains("MARKER")),
            "{warnings:?}"
        );
        assert!(node.with_password_file("p").load().warnings.is_empty());
    }
    for typed in ["#MARKER", "MARKER\\x", "\"MARKER"] {
        Node::new(format!("{gcfg}{typed}")).assert_refused("line 4");
    }
}

#[test]
fn a_lookalike_in_pasted_text_is_pointed_out() {
    let remark = "holds a non-breaking or zero-width space, or a curly quote";
    Node::new(YAML.replace("username: ", "username:\u{a0}")).assert_refused(&format!("line 5 {remark}"));
    let read = Node::new(OPENRC.replace("=u", "=“u”")).load();
    assert!(read.warnings[0].ends_with(&format!("line 2 {remark}")), "{:?}", read.warnings);
    assert_eq!(Node::new(format!("{OPENRC}# It’s fine")).load(), clean());
}
