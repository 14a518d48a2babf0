use std::fs;

use super::*;

const IDS: &str = r#""tenantId": "t", "aadClientId": "c""#;

/// What `text` logs in with, and where, or else the error.
fn outcome(text: &str) -> String {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("azure.json"), text).unwrap();
    fs::write(dir.path().join("jwt"), "a.b.c\n").unwrap();
    let config = Config {
        resource: "r".into(),
        source: Source::CloudConfig(dir.path().join("azure.json")),
        imds_url: None,
        authority: None,
        tls: Tls::default(),
        ask_graph: false,
        graph_url: None,
    };
    match load(&config, &mut Vec::new()) {
        Ok(Credentials::Managed(identity)) => identity.to_string(),
        Ok(Credentials::Principal(principal)) => match &principal.proof {
            Proof::Secret(secret) => format!("secret {} at {}", secret.expose(), principal.token_url),
            Proof::Federated(token) => format!("federated {}", token.expose()),
            Proof::Certificate(_) => "certificate".into(),
        },
        Err(error) => error.to_string(),
    }
}

#[track_caller]
fn assert_outcomes<const N: usize>(rows: [(String, &str); N]) {
    for (text, expected) in rows {
        let outcome = outcome(&text);
        assert!(outcome.contains(expected) && !outcome.contains("MARKER"), "{text}: {outcome}");
    }
}

#[test]
fn the_first_kind_of_credential_wins_as_in_the_cloud_controller() {
    let keys = [
        r#""useFederatedWorkloadIdentityExtension": true"#,
        r#""useManagedIdentityExtension": true"#,
        r#""aadClientSecret": "s""#,
        r#""aadClientCertPath": "jwt""#,
        r#""aadFederatedTokenFile": "jwt""#,
    ];
    let from = |first: usize| format!("{{{IDS}, {}}}", keys[first..].join(", "));
    assert_outcomes([
        (from(0), "federated a.b.c"),
        (from(1), "the system-assigned identity"),
        (from(2), "secret s at https://login.microsoftonline.com/t/oauth2/v2.0/token"),
        (from(3), "jwt: it is neither PEM nor"),
        (from(4), "federated a.b.c"),
        (from(5), "it holds no credentials"),
    ]);
}

#[test]
fn the_file_chooses_the_identity_and_the_cloud() {
    let managed =
        |id: &str| format!(r#"{{"useManagedIdentityExtension": true, "userAssignedIdentityID": "{id}"}}"#);
    let with = |keys: &str| format!(r#"{{{IDS}, "aadClientSecret": "s", {keys}}}"#);
    assert_outcomes([
        (managed("abc"), "the identity with client id abc"),
        (managed("/SUBSCRIPTIONS/s/x"), "resource id /SUBSCRIPTIONS/s/x"),
        (with(r#""cloud": "AZURECHINACLOUD""#), "https://login.chinacloudapi.cn/t/"),
        (with(r#""cloud": "AzureUSGovernmentCloud""#), "https://login.microsoftonline.us/t/"),
        (with(r#""resourceManagerEndpoint": "https://management.azure.com""#), "microsoftonline.com/t/"),
        // Its secret must not go to the public cloud.
        (with(r#""resourceManagerEndpoint": "https://management.local.test/""#), "set `authority`"),
        (with(r#""cloud": "AzureStackCloud""#), "set `authority`"),
        (with(r#""identitySystem": "ADFS""#), "set `authority`"),
    ]);
}

#[test]
fn a_file_as_people_save_it_gives_the_same_login() {
    assert_outcomes(
        [
            "\u{feff}{\r\n\t\"TENANTID\": \"t\", // ours\r\n\"aadclientid\": \" c \",\r\n\"AadClientSecret\": \"s\\n\",\r\n}",
            r#"{"tenantId": "t", "aadClientId": "c", "aadClientSecret": "s", "useManagedIdentityExtension": "false"}"#,
            "# YAML\ntenantId: t\naadClientId: c\naadClientSecret: s\nuseManagedIdentityExtension: false\n",
        ]
        .map(|text| (text.into(), "secret s at https://login.microsoftonline.com/t/")),
    );
}

#[test]
fn a_broken_file_is_refused_with_the_cause_and_without_its_secret() {
    assert_outcomes(
        [
            ("", "it is empty"),
            ("{\"aadClientSecret\": \"MARKER", "it ends too early"),
            ("{\n\"aadClientSecret\": “MARKER”}", "line 2 holds a non-breaking"),
            ("MARKERZXlKaGJHY2lPaUo=", "base64"),
            (r#"{"aadClientSecret": "MARKER", "aadClientId": "c"}"#, "it has no tenantId"),
            (r#"{"aadClientSecret": "<client-secret>"}"#, "aadClientSecret is still a placeholder"),
            (
                r#"{"tenantId": "t", "aadClientId": "a8Q~MARKER", "aadClientSecret": "c"}"#,
                "aadClientId is not an id",
            ),
            (
                r#"{"tenantId": "../x", "aadClientId": "c", "aadClientSecret": "MARKER"}"#,
                "tenantId is not an id",
            ),
            (
                r#"{"aadClientId": "msi", "aadClientSecret": "msi"}"#,
                "useManagedIdentityExtension is not true",
            ),
            (r#"{"aadClientCertPath": "/no/such.pfx"}"#, "azure.json: /no/such.pfx: No such file"),
        ]
        .map(|(text, cause)| (text.into(), cause)),
    );
}
