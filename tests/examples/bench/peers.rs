//! Vault Agent, node_exporter and monit, each with its part of the usual load.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use hostkeel_tests::process::{Background, Output, shell};
use hostkeel_tests::wait;

pub const VAULT_SINK: &str = "/mnt/vault-token";

fn quietly(program: &str, arguments: &[&str]) -> Background {
    let mut command = Command::new(program);
    Background::spawn(command.args(arguments).env("HOME", "/mnt").stdout(Stdio::null()).stderr(Stdio::null()))
}

pub fn binary_mebibytes(program: &str) -> f64 {
    Path::new(&shell(&format!("command -v {program}"))).metadata().unwrap().len() as f64 / f64::from(1 << 20)
}

/// The issuer for Vault Agent, in memory, with an AppRole to log in by.
pub fn vault_server() -> Background {
    let server = quietly(
        "vault",
        &["server", "-dev", "-dev-root-token-id=root", "-dev-listen-address=127.0.0.1:8200"],
    );
    let login = "export VAULT_ADDR=http://127.0.0.1:8200 VAULT_TOKEN=root";
    wait::until("Vault answers", || {
        Output::of(Command::new("bash").args(["-c", &format!("{login}; vault auth enable approle")])).code
            == 0
    });
    shell(&format!(
        "{login}; vault write auth/approle/role/r token_ttl=1h
         vault read -field=role_id auth/approle/role/r/role-id > /mnt/role
         vault write -f -field=secret_id auth/approle/role/r/secret-id > /mnt/secret"
    ));
    let config = serde_json::json!({
        "vault": {"address": "http://127.0.0.1:8200"},
        "auto_auth": {
            "method": [{"type": "approle", "config": {"role_id_file_path": "/mnt/role", "secret_id_file_path": "/mnt/secret", "remove_secret_id_file_after_reading": false}}],
            "sinks": [{"sink": {"type": "file", "config": {"path": VAULT_SINK}}}],
        },
    });
    fs::write("/mnt/vault-agent.json", config.to_string()).unwrap();
    server
}

pub fn vault_agent() -> Background {
    quietly("vault", &["agent", "-config=/mnt/vault-agent.json"])
}

pub fn node_exporter() -> Background {
    quietly("prometheus-node-exporter", &["--web.listen-address=127.0.0.1:9100"])
}

pub fn scrape_for_five_minutes() {
    for _ in 0..20 {
        shell("curl -sfo /dev/null --retry 20 --retry-connrefused http://127.0.0.1:9100/metrics");
        std::thread::sleep(std::time::Duration::from_secs(15));
    }
}

pub fn monit() -> Background {
    let checks = ["main", "events"].map(|disk| {
        format!("check filesystem {disk} with path /mnt/{disk}\n if changed fsflags then alert\n")
    });
    let config = format!(
        "set daemon 10\n{}check file ca with path /mnt/ca.crt\n if changed checksum then alert\n",
        checks.concat()
    );
    fs::write("/mnt/monitrc", config).unwrap();
    shell("chmod 600 /mnt/monitrc");
    quietly("monit", &["-I", "-c", "/mnt/monitrc"])
}
