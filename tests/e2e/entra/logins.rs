//! Each kind of credential.

use std::process::Command;

use hostkeel_tests::agent::repository;
use hostkeel_tests::entra::{self, SECRET};
use hostkeel_tests::imds::{self, Imds};
use hostkeel_tests::jwt::{self, RsaCertificate};
use hostkeel_tests::process::{Output, shell};
use hostkeel_tests::sandbox::isolated;
use hostkeel_tests::server::Request;

use super::*;

/// Registers a credential of each kind, and saves each in the forms that tools give it.
fn agent_with_every_credential(entra: &Entra) -> Agent {
    let (agent, own, cluster) = (agent(entra, ""), RsaCertificate::new(90), RsaCertificate::new(2));
    agent.write("secret", format!("{SECRET}\r\n"));
    agent.write("password", "pass\n");
    agent.write("federated", entra::federated_token("system:serviceaccount:a:b", &cluster, 3600));
    agent.write("both.pem", own.key.clone() + &own.pem);
    agent.write("other.pem", cluster.pem.clone());
    shell(&format!(
        r#"cd {:?}
        export() {{ openssl pkcs12 -export -in both.pem "$@"; }}
        export -passout pass:pass -certfile other.pem -out new.pfx
        export -passout pass:pass -legacy -out old.pfx
        export -passout pass: | base64 >vault.pfx
        (cat other.pem; openssl x509 -in both.pem; openssl rsa -traditional -in both.pem) | sed 's/$/\r/' >chain.pem
        openssl pkcs12 -in new.pfx -passin pass:pass -nodes -out bags.pem
        openssl pkcs12 -in new.pfx -passin pass:pass -passout pass:pass -out encrypted.pem
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x -keyout - >ec.pem
        (openssl pkey -in both.pem; cat other.pem) >mismatched.pem
        head -c 900 new.pfx >cut.pfx"#,
        agent.path("")
    ));
    entra.change(|application| {
        application.certificates.push(own);
        application.federation = Some(("system:serviceaccount:a:b".into(), cluster));
    });
    agent
}

/// All of a login that two right clients must agree on.
fn essence(request: &Request) -> Value {
    let mut form = entra::form(request);
    // Microsoft's client also asks for details of the account, and states its own abilities.
    form.retain(|name, _| !["client_info", "claims"].contains(&&**name));
    let assertion = form.remove("client_assertion").map(|assertion| {
        let (header, claims) = jwt::read(&assertion).unwrap();
        let life = claims["iat"].as_f64().map(|issued| (claims["exp"].as_f64().unwrap() - issued).round());
        let thumbprint = header["x5t"].as_str().map(|text| text.trim_end_matches('='));
        json!([header["alg"], header["typ"], thumbprint, claims["aud"], claims["iss"], claims["sub"], life])
    });
    json!([request.url.path(), form, assertion])
}

#[test]
fn microsofts_client_logs_in_with_each_credential_and_our_requests_agree_with_its() {
    isolated(|| {
        let entra = Entra::start(3600);
        let agent = agent_with_every_credential(&entra);
        let mut python = Command::new("python3");
        python.arg(repository("tests/e2e/entra/login.py")).args([&entra.server.url, TENANT, CLIENT]);
        let tokens =
            Output::of(python.current_dir(agent.path("")).env("REQUESTS_CA_BUNDLE", "ca.pem")).success();
        assert_eq!(
            Vec::from_iter(tokens.lines().map(|token| jwt::claims(token)["appid"].clone())),
            [CLIENT; 4]
        );

        for proof in [
            "secret_file = 'secret'",
            "certificate = 'both.pem'",
            "certificate = 'new.pfx'\npassword_file = 'password'",
            "federated_token_file = 'federated'",
        ] {
            agent.configure(&(section(&entra, "t") + &by_keys(proof)));
            assert_eq!(agent.check(SUBJECT).reason, "Ok", "{proof}");
        }
        let logins = Vec::from_iter(entra.logins().iter().map(essence));
        assert_eq!(logins[..4], logins[4..]);

        // The right thumbprint and claims, under another signature.
        let mut form = entra::form(&entra.logins()[5]);
        let assertion = form.get_mut("client_assertion").unwrap();
        *assertion = format!(
            "{}.{}",
            assertion.rsplit_once('.').unwrap().0,
            tokens.trim().rsplit('.').next().unwrap()
        );
        let mut curl = Command::new("curl");
        curl.args(["-s", "--cacert", "ca.pem", entra.logins()[5].url.as_str()]).current_dir(agent.path(""));
        curl.args(form.iter().map(|(name, value)| format!("-d{name}={value}")));
        assert_eq!(Output::of(&mut curl).json()["error_codes"][0], 700027);
    });
}

#[test]
fn azure_json_logs_in_with_each_credential_or_names_what_is_wrong_with_it() {
    isolated(|| {
        let (entra, imds) = (Entra::start(3600), Imds::caching(3600));
        let mut agent = agent_with_every_credential(&entra);
        agent.configure(&format!("{}{FROM_FILE}imds_url = '{}'", section(&entra, "t"), imds.server.url));
        let certificate =
            |path, password| json!({"aadClientCertPath": path, "aadClientCertPassword": password});
        for fields in [
            json!({"aadClientSecret": SECRET}),
            json!({"aadClientSecret": SECRET, "cloud": "AzureStackCloud", "identitySystem": "adfs"}),
            json!({"useFederatedWorkloadIdentityExtension": true, "aadFederatedTokenFile": agent.path("federated")}),
            certificate("new.pfx", "pass"),
            certificate("old.pfx", "pass"),
            certificate("vault.pfx", ""),
            certificate("chain.pem", ""),
            certificate("bags.pem", "unused"),
        ] {
            write_azure_json(&agent, fields.clone());
            let condition = agent.check(SUBJECT);
            assert_eq!(condition.reason, "Ok", "{fields}: {condition:?}");
        }
        let logins = entra.logins().len();
        for (path, password, cause) in [
            ("new.pfx", "wrong", "the password does not open it"),
            ("new.pfx", "", "it needs a password"),
            ("cut.pfx", "pass", "neither PEM nor a whole PKCS#12"),
            ("encrypted.pem", "pass", "its PEM key is encrypted"),
            ("other.pem", "", "no whole private key"),
            ("mismatched.pem", "", "no certificate for its private key"),
            ("ec.pem", "", "must be RSA"),
        ] {
            write_azure_json(&agent, certificate(path, password));
            let output = agent.cli(&["validate"]);
            assert!(
                output.code == 2 && output.stderr.contains(path) && output.stderr.contains(cause),
                "{output:?}"
            );
        }

        let managed = json!({"aadClientSecret": SECRET, "useManagedIdentityExtension": true, "userAssignedIdentityID": "u"});
        write_azure_json(&agent, managed);
        agent.start();
        assert_eq!(imds::claims(&agent.token("t")).unwrap()["appid"], "u");
        assert_eq!(entra.logins().len(), logins);
    });
}
