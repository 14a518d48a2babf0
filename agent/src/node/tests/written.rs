use super::*;
use crate::duration::SECOND;
use crate::watch::etcd::config::Etcd;
use crate::watch::mount::config::Mount;

#[test]
fn the_config_wins_key_by_key() {
    let effective = Node::kubeadm().config("[etcd.main]\nevery = '7s'\n[kubernetes]\nreport = true");
    let etcd: &Etcd = effective.config.get("main").unwrap();
    assert_eq!((etcd.every, etcd.url.as_str()), (7 * SECOND, "https://127.0.0.1:2379/"));
    assert!(effective.config.kubernetes.as_ref().unwrap().report);
    assert_eq!(effective.warnings(), "");
}

#[test]
fn a_whole_written_section_keeps_its_meaning() {
    let effective = Node::kubeadm().config(
        "[mount.etcd]\npath = '/var/lib/etcd'\n[route.pods]\nwithin = '10.244.0.0/16'\n\
         [reach.apiserver]\nurl = 'tcp://127.0.0.1:6443'\n[etcd.main]\ncert = '/both.pem'",
    );
    assert!(effective.config.get::<Mount>("etcd").unwrap().dedicated);
    assert!(effective.config.warn_only.is_empty());
    assert_eq!(effective.found("reach.apiserver", "kubeconfig"), "");
    assert_eq!(effective.found("etcd.main", "key"), "");
    assert_eq!(effective.warnings(), "");
}

#[test]
fn any_section_can_be_turned_off() {
    let tables =
        ["mount.etcd", "mount.'/'", "route.kernel", "host.cpu", "kubernetes", "heartbeat", "token.typo"];
    let effective =
        Node::kubeadm().config(&tables.map(|table| format!("[{table}]\nenabled = false\n")).concat());
    let subjects = Vec::from_iter(effective.config.sections.keys().map(ToString::to_string)).join(" ");
    assert!(!["mount:", "kernel", "cpu"].iter().any(|word| subjects.contains(word)), "{subjects}");
    assert_eq!(effective.names("host"), ["clock", "limits", "memory"]);
    assert!(effective.config.kubernetes.is_none() && effective.config.heartbeat.is_none());
    assert_eq!(effective.needless, ["token.typo"]);
}

#[test]
fn nothing_is_found_without_watch_host() {
    assert!(Node::kubeadm().config("watch_host = false").config.sections.is_empty());
    assert!(Node::kubeadm().try_config("watch_host = false\n[etcd.main]\nevery = '7s'").is_err());
}

#[test]
fn what_the_operator_watches_under_another_name_is_not_watched_twice() {
    let mut node = Node::kubeadm();
    node.pod("kube-apiserver", &format!("{API_SERVER} --encryption-provider-config=/enc.yaml"));
    let effective = node.config(
        "[mount.data]\npath = '/var/lib/etcd/'\n[etcd.local]\nurl = 'https://192.0.2.4:2379'\n\
         [reach.api]\nurl = 'tcp://127.0.0.1:6443'\n[route.all]\nwithin = ['10.0.0.0/8']\n\
         [cert.all]\npaths = ['/pki/*.crt', '/etc/kubernetes/**/*']",
    );
    for (kind, name) in
        [("mount", "data"), ("etcd", "local"), ("reach", "api"), ("route", "all"), ("cert", "all")]
    {
        assert_eq!(effective.names(kind), [name]);
    }
    assert_eq!(effective.found("etcd.local", "encryption_config"), "/enc.yaml");
}

#[test]
fn a_section_for_another_host_takes_no_found_ones_place() {
    let effective = Node::kubeadm()
        .config("[etcd.peer]\nurl = 'https://192.0.2.5:2379'\n[reach.peer]\nurl = 'tcp://192.0.2.5:6443'");
    assert_eq!(
        (effective.names("etcd"), effective.names("reach")),
        (vec!["main", "peer"], vec!["apiserver", "peer"])
    );
}

#[test]
fn certificates_that_a_written_list_lacks_get_a_section_of_their_own() {
    let effective = Node::kubeadm().config("[cert.control-plane]\npaths = ['/etc/kubernetes/**/*']");
    assert_eq!(effective.names("cert"), ["control-plane", "unlisted"]);
    assert_eq!(effective.found("cert.unlisted", "paths"), "[/pki/api.crt]");
}

#[test]
fn a_written_value_that_no_longer_fits_is_named_with_the_nodes() {
    for (text, expected) in [
        (
            "[mount.etcd]\npath = '/srv/etcd'",
            Some(r#""/srv/etcd" in /etc/h.toml:2, and this node has "/var/lib/etcd""#),
        ),
        ("[mount.etcd]\npath = '/var/lib'", None),
        ("[mount.etcd]\npath = '/var/lib/etc*'", None),
        ("[etcd.main]\nurl = 'https://127.0.0.1:4001'", Some("127.0.0.1:2379")),
        ("[etcd.main]\nurl = 'https://192.0.2.4:2379'\ncert = '/other.crt'", None),
        ("[etcd.main]\nencryption_config = '/enc.yaml'", Some("this node has none")),
        ("[reach.apiserver]\nurl = 'https://192.0.2.5:6443/readyz?key=hunter2'", Some("192.0.2.4")),
        ("[reach.apiserver]\nurl = 'https://cp1:6443/livez'", None),
        ("[route.pods]\nwithin = '10.42.0.0/16'", Some("10.244.0.0/16")),
        ("[route.pods]\nwithin = ['10.0.0.0/8']", None),
        ("[mount.etcd]\npath = '/srv/etcd'\nenabled = false", None),
    ] {
        let warnings = Node::kubeadm().config(text).warnings();
        assert!(expected.map_or(warnings.is_empty(), |words| warnings.contains(words)), "{text}: {warnings}");
        assert!(!warnings.contains("hunter2"));
    }
}

#[test]
fn a_symlink_to_the_written_path_is_no_drift() {
    let mut node = Node::kubeadm();
    node.write("/data/etcd/member", "");
    node.write("/var/lib/other", "");
    std::os::unix::fs::symlink("../../data/etcd", node.path("/var/lib/etcd")).unwrap();
    assert_eq!(node.config("[mount.etcd]\npath = '/data'").warnings(), "");
}

#[test]
fn a_section_that_needs_what_the_installer_will_bring_waits_for_it() {
    let text = "[etcd.main]\nevery = '7s'\n[backup.b]\nurl = 'file:///b'\netcd = 'main'\n[kubernetes]\nreport = true\n\
                [token.t]\nissuer = 'keystone'";
    let early = Node::empty().config(text);
    assert_eq!((early.names("token"), early.names("backup"), early.drift.len()), (vec!["t"], vec![], 3));
    let later = Node::kubeadm().config(text);
    assert_eq!((later.names("backup"), &*later.warnings()), (vec!["b"], ""));
}

#[test]
fn a_mistake_is_refused_by_its_line_whatever_was_found() {
    for (text, expected) in [
        ("[etcd.mian]\nevery = '7s'", ":1: `etcd.mian.url`: is missing"),
        ("[etcd.main]\nevry = '7s'", ":2: unknown key `etcd.main.evry`"),
        ("[etcd.main]\nenabled = 'no'", ":2: `etcd.main.enabled`: must be true or false"),
        ("[kubernetes]\nreprot = true", ":2: unknown key `kubernetes.reprot`"),
        ("[backup.b]\nurl = 'file:///b'\netcd = 'main'\n[etcd.main]\nenabled = false", "no [etcd.main]"),
        ("etcd = 1", ":1: `etcd`: must be a table"),
    ] {
        for mut node in [Node::empty(), Node::kubeadm()] {
            let error = node.try_config(text).err().expect(text).to_string();
            assert!(error.starts_with("/etc/h.toml") && error.contains(expected), "{error}");
        }
    }
}

#[test]
fn a_found_section_that_is_not_valid_is_left_out() {
    let mut node = Node::kubeadm();
    node.pod("etcd", "--data-dir=/var/lib/etcd --listen-client-urls=unix://etcd.sock");
    assert!(node.config("").names("etcd").is_empty());
    // As a later release may have stored it.
    node.found.sections.push(FoundSection {
        kind: "reach".into(),
        name: "new".into(),
        ..FoundSection::default()
    });
    node.found.sections.push(FoundSection {
        kind: "future".into(),
        name: "new".into(),
        ..FoundSection::default()
    });
    assert_eq!(node.config("").names("reach"), ["apiserver"]);
}
