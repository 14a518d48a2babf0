//! The judge, on objects as the API server sends them.

use serde_json::{Value, json};

use super::config::Object;
use super::found::{Found, Id};
use super::judge::{Decision, Judge};
use super::look::Seen;
use super::source::{Source, Sources};
use super::{Known, Refusal, repair};
use crate::health::Reason::*;
use crate::health::{Fault, Findings};
use crate::watch::{Config, Now};

const PEM: &str = "-----BEGIN THING-----\nAAAA\n-----END THING-----\n";
const CONFIG_MAP: &str = "kind = 'ConfigMap'\nname = 'ca'\nnamespace = 'a'\npublic = true\n";
const SECRET: &str = "kind = 'Secret'\nname = 'ca'\nnamespace_selector = 'x'\n";

/// A section that repairs the key `k` from a file, and the looks that it has had.
struct Case {
    config: Object,
    seen: Seen,
    known: Known,
    _dir: tempfile::TempDir,
}

impl Case {
    fn new(keys: &str, file: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("file"), file).unwrap();
        let text = format!(
            "[kubernetes]\nkubeconfig = 'k'\nnode = 'cp1'\n[object.o]\nrepair = true\nfrom_files = {{ k = 'file' }}\n{keys}"
        );
        let config =
            Config::parse(&dir.path().join("c.toml"), &text).unwrap().get::<Object>("o").unwrap().clone();
        Self { config, seen: Seen::default(), known: Known::default(), _dir: dir }
    }

    /// Without an object in the namespace `a`, it is missing there.
    fn look(mut self, objects: &[Value]) -> Self {
        let source = Source::read(&self.config.from_files["k"], &self.config, None).unwrap();
        let sources = Sources { files: [("k".into(), source)].into(), ..Sources::default() };
        let mut seen = Seen { sources, may_write: true, ..Seen::default() };
        for object in objects {
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or("a");
            let object = serde_json::from_value(object.clone()).unwrap();
            seen.found.insert(id(namespace), Found::compare(&self.config, &seen.sources, object));
        }
        seen.missing.extend(Some(id("a")).filter(|id| !seen.found.contains_key(id)));
        self.known.causes.note(&self.config, &self.seen, &self.known.owners, &seen);
        Self { seen, ..self }
    }

    fn judge(&self) -> Judge<'_> {
        Judge { config: &self.config, seen: &self.seen, known: &self.known }
    }

    fn findings(&self) -> Findings {
        self.judge().findings(&Now::default())
    }

    /// What a repair would create.
    fn body(&self) -> Value {
        assert!(matches!(self.judge().decide(&id("a")), Decision::Repair), "{:?}", self.findings());
        repair::new_object(&self.config, &id("a"), &self.judge().shape(&id("a")))
    }
}

fn id(namespace: &str) -> Id {
    Id { namespace: namespace.into(), name: "ca".into() }
}

fn with_data(data: Value) -> Value {
    json!({"metadata": {}, "data": data})
}

fn secret(namespace: &str, secret_type: &str) -> Value {
    json!({"metadata": {"namespace": namespace}, "type": secret_type, "data": {"k": "dg=="}})
}

#[test]
fn a_refused_repair_is_a_fault_that_says_why() {
    let glob = CONFIG_MAP.replace("'ca'", "'*'");
    let any_label = format!("{CONFIG_MAP}labels = {{ owner = '*' }}");
    let by_agent =
        json!({"managedFields": [{"manager": "hostkeel-cp2", "fieldsV1": {"f:data": {"f:k": {}}}}]});
    for (case, words) in [
        (Case::new(&CONFIG_MAP.replace("public = true", ""), "v").look(&[]), "more than certificates"),
        (Case::new(CONFIG_MAP, &PEM.replace("THING", "PRIVATE KEY")).look(&[]), "a private key"),
        (Case::new(CONFIG_MAP, "<html>").look(&[]), "a web page"),
        (Case::new(CONFIG_MAP, "<html>").look(&[with_data(json!({"k": PEM}))]), "a web page"),
        (Case::new(CONFIG_MAP, "oops").look(&[with_data(json!({"k": PEM}))]), "held PEM"),
        (Case::new(&glob, "v").look(&[with_data(json!({}))]), "a glob adds no key"),
        (Case::new(&glob, "v").look(&[]), "`name` is a glob"),
        (Case::new(&any_label, "v").look(&[]), "a label has no value"),
        (
            Case::new(CONFIG_MAP, "v").look(&[with_data(json!({"k": "v", "more": "v"}))]).look(&[]),
            "the key more",
        ),
        (
            Case::new(CONFIG_MAP, "v").look(&[json!({"metadata": by_agent, "data": {"k": "w"}})]),
            "agent on cp2",
        ),
        (Case::new(SECRET, "v").look(&[]), "its type is not known"),
        (Case::new(SECRET, "v").look(&[secret("b", "one"), secret("c", "two")]), "its type is not known"),
        (Case::new("kind = 'Secret'\nname = 'ca'", "w").look(&[secret("a", "Opaque")]), "in any namespace"),
    ] {
        let findings = case.findings();
        assert_eq!((findings.reasons(), findings.hold), (vec![RepairFailed], None), "{words}");
        assert!(findings.faults[0].message.contains(words), "{words}: {findings:?}");
    }
}

#[test]
fn a_fault_that_is_about_to_be_repaired_is_held_back() {
    let glob = CONFIG_MAP.replace("'ca'", "'*'");
    for (keys, objects, reason) in [
        (CONFIG_MAP, vec![], ObjectMissing),
        (CONFIG_MAP, vec![with_data(json!({}))], ObjectWrong),
        (CONFIG_MAP, vec![with_data(json!({"k": "<html>"}))], ObjectWrong),
        (&glob, vec![with_data(json!({"k": "old"}))], ObjectWrong),
    ] {
        let mut case = Case::new(keys, PEM).look(&objects);
        let outline = |case: &Case| (case.findings().reasons(), case.findings().hold.is_some());
        assert_eq!(outline(&case), (vec![reason], true), "{objects:?}");
        case.known.failures.insert(id("a"), Refusal { why: "403".into(), hint: "" });
        assert_eq!(outline(&case), (vec![RepairFailed], false));
        case.seen.may_write = false;
        assert_eq!(outline(&case), (vec![reason], false));
    }
}

#[test]
fn an_object_is_made_again_with_its_type_and_its_labels() {
    let mut old = secret("a", "example.com/ca");
    old["metadata"]["labels"] = json!({"used-by": "injector"});
    let body = Case::new(SECRET, "v").look(&[old]).look(&[]).look(&[]).body();
    assert_eq!(body["type"], "example.com/ca");
    assert_eq!(body["metadata"]["labels"]["used-by"], "injector");
    assert_eq!(Case::new(SECRET, "v").look(&[secret("b", "like/this")]).body()["type"], "like/this");
    assert_eq!(Case::new(&format!("{SECRET}type = 'Opaque'"), "v").look(&[]).body()["type"], "Opaque");
}

#[test]
fn each_object_has_its_own_fault_and_none_marks_the_node() {
    let case = Case::new(&format!("{SECRET}type = 'Opaque'"), "v");
    let findings = case.look(&[secret("b", "other"), secret("c", "Opaque")]).findings();
    let faults =
        Vec::from_iter(findings.faults.iter().map(|fault| (fault.reason, &*fault.key, fault.cluster_wide)));
    assert_eq!(faults, [(ObjectMissing, "a/ca", true), (ObjectWrong, "b/ca", true)]);
    assert_eq!(findings.summary, "the Secret c/ca is as it should be");
}

#[test]
fn a_missing_object_that_comes_back_wrong_is_no_recovery() {
    let mut case = Case::new(CONFIG_MAP, "v").look(&[with_data(json!({}))]);
    case.config.repair = false;
    case.seen.are_all_new = true;
    assert_eq!(case.findings().hold, None);
    let now = Now { standing: vec![Fault::new(ObjectMissing, "", "")], ..Now::default() };
    assert!(case.judge().findings(&now).hold.is_some());
}
