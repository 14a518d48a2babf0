use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn keys(rules: &[(&str, &str)]) -> Keys {
    let rule = |(resource, providers): &(&str, &str)| {
        format!("- resources: ['{resource}']\n  providers: [{providers}]\n")
    };
    Keys::parse("e.yaml".as_ref(), &format!("resources:\n{}", rules.iter().map(rule).collect::<String>()))
        .unwrap()
}

fn provider(kind: &str, name: &str, secret: &[u8]) -> String {
    format!("{{{kind}: {{keys: [{{name: '{name}', secret: '{}'}}]}}}}", BASE64_STANDARD.encode(secret))
}

fn secrets() -> Resource<'static> {
    Resource::of(b"/registry/secrets/ns/a").unwrap()
}

/// The values were made with Python's `cryptography` and PyNaCl, under a key that repeats `k`.
#[test]
fn each_cipher_tells_its_key_from_another() {
    for (kind, length, data) in [
        ("aescbc", 16, "bm5ubm5ubm5ubm5ubm5ubsp0dcdjzvKEgoDnaOxKt54="),
        ("aescbc", 24, "bm5ubm5ubm5ubm5ubm5ubv9oPRYQjU2nsqiv5C+WDtc="),
        ("aescbc", 32, "bm5ubm5ubm5ubm5ubm5ubh+2xdikn4XanfcHveqUjlk="),
        ("aesgcm", 32, "bm5ubm5ubm5ubm5u4xmGwHji4Ks/TWQqoXrpVV1Nr3eIIrMQWyF8edw="),
        ("secretbox", 32, "bm5ubm5ubm5ubm5ubm5ubm5ubm5ubm5us++sTywBNY4KZXbOY7BQQqPwI9WYI9irVF7xYBsTtGg="),
    ] {
        let value =
            [format!("k8s:enc:{kind}:v1:key1:").into_bytes(), BASE64_STANDARD.decode(data).unwrap()].concat();
        let test = |providers: &str| keys(&[("secrets", providers)]).test(secrets(), &value);
        let [right, wrong, short] = [vec![b'k'; length], vec![b'x'; length], vec![b'k'; 5]]
            .map(|secret| provider(kind, "key1", &secret));
        assert_eq!(test(&right), None, "{kind}");
        assert_eq!(test(&format!("{wrong}, {right}")), None, "{kind}");
        for providers in [wrong, short] {
            assert_eq!(test(&providers), Some(Unreadable::WrongKey(format!("{kind}:key1"))));
        }
        let keys = keys(&[("secrets", &right)]);
        for length in 0..value.len() {
            assert!(!matches!(keys.test(secrets(), &value[..length]), Some(Unreadable::WrongKey(_))));
        }
    }
}

#[test]
fn a_resource_takes_its_own_rule_before_a_wildcard() {
    let kms = |name| format!("{{kms: {{name: {name}}}}}");
    let (own, core, apps, all) = (kms("own"), kms("core"), kms("apps"), kms("all"));
    let wide =
        keys(&[("secrets", &own), ("jobs.batch", &own), ("*.", &core), ("*.apps", &apps), ("*.*", &all)]);
    let narrow = keys(&[("secrets", &own), ("secrets", "{identity: {}}"), ("*.apps", &apps)]);
    for (keys, key, expected) in [
        (&wide, "secrets/a", "kms:own"),
        (&wide, "jobs/a", "kms:own"),
        (&wide, "minions/a", "kms:core"),
        (&wide, "example.com/secrets/a", "kms:all"),
        (&wide, "deployments/a", "kms:apps kms:all"),
        (&narrow, "secrets/a", "kms:own identity"),
        (&narrow, "configmaps/a", "identity"),
        (&narrow, "roles/a", "kms:apps identity"),
    ] {
        let key = format!("{REGISTRY}{key}");
        assert_eq!(keys.names(Resource::of(key.as_bytes()).unwrap()).join(" "), expected, "{key}");
    }
}

#[test]
fn a_value_needs_its_own_provider_and_the_whole_name() {
    let providers = [
        provider("aescbc", "007", b""),
        provider("aescbc", "a:b", b""),
        "{kms: {name: vault, apiVersion: v2}}, {kms: {name: old}}".into(),
    ];
    let keys = keys(&[("secrets", &providers.join(", "))]);
    for (head, expected) in [
        (&b"k8s:enc:aescbc:v1:007:\xff:"[..], None),
        (b"k8s:enc:aescbc:v1:a:b:\xff", None),
        (b"k8s:enc:kms:v2:vault:\x0a", None),
        (b"k8s:enc:kms:v1:vault:\x0a", Some("kms:vault with apiVersion v1")),
        (b"k8s:enc:kms:v1:old:\x0a", None),
        (b"k8s:enc:kms:v2:old:\x0a", Some("kms:old with apiVersion v2")),
        (b"k8s:enc:aescbc:v1:0070:\xff:", Some("aescbc:0070")),
        (b"k8s:enc:aescbc:v1:k-2031-03-04T05:06:07Z:a\xff:", Some("aescbc:k-2031-03-04T05:06:07Z")),
        (b"k8s:enc:aesgcm:v1:007::", Some("aesgcm:007")),
        (b"k8s\0\x0a", Some("identity")),
        (b"k8s:enc:aescbc:v1:hunter2", Some("a key whose name is damaged")),
        (b"k8s:enc:", Some("a key whose name is damaged")),
    ] {
        let expected = expected.map(|name| Unreadable::UnknownKey(name.into()));
        assert_eq!(keys.test(secrets(), head), expected, "{}", head.escape_ascii());
    }
}

#[test]
fn a_broken_file_is_refused_without_a_word_of_it() {
    for text in ["", "resources:\n- secret: hunter2", "resources: [\n  hunter2: {", &"[".repeat(100_000)] {
        let error = Keys::parse("e.yaml".as_ref(), text).err().unwrap().to_string();
        assert!(error.contains("not a valid") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_tally_keeps_few_names_and_every_count() {
    let (keys, mut tally) = (keys(&[("secrets", "{identity: {}}")]), Tally::default());
    let names = ["k0:x".into(), "k0".into(), "k0:y".into()]
        .into_iter()
        .chain((1..100).map(|number| format!("k{number}")));
    for name in names {
        tally.add(&keys, b"/registry/configmaps/a", format!("k8s:enc:aescbc:v1:{name}:").as_bytes());
    }
    let message = tally.unknown_keys().unwrap();
    assert!(
        message.contains("lacks aescbc:k0 for 3 configmaps, and aescbc:k1 for 1 configmap,"),
        "{message}"
    );
    assert!(message.ends_with("keys for 92 more values; it has [identity]"), "{message}");
}
