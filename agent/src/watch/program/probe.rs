//! Asks a program's own health probe, as the kubelet would.

use reqwest::Method;
use url::Url;

use super::part::Health;
use crate::config::Tls;
use crate::remote::Error;
use crate::remote::http::{Client, Limit};
use crate::text::name_some;

/// It keeps its connection, since a TLS handshake costs more than the rest of a look.
#[derive(Default)]
pub struct Prober(Option<Client>);

impl Prober {
    pub async fn ask(&mut self, url: &Url, headers: &[(String, String)]) -> Health {
        match self.fetch(url, headers).await {
            Ok(health) => health,
            // Only the body of a success is read to its end.
            Err(Error::TooLarge(_)) => Health::Passes,
            Err(error) => Health::Fails { why: error.to_string(), blames_etcd: false },
        }
    }

    async fn fetch(&mut self, url: &Url, headers: &[(String, String)]) -> Result<Health, Error> {
        let client = match &mut self.0 {
            Some(client) => client,
            // The controller manager and the scheduler make their own certificates.
            none => none
                .insert(Client::direct("its health probe", &Tls { insecure: true, ..Tls::default() }).await?),
        };
        let mut request = client.request(Method::GET, url.clone());
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let reply = client.fetch(request, Limit::SMALL).await?;
        Ok(of_reply(url, reply.status, &String::from_utf8_lossy(&reply.body)))
    }
}

/// Kubernetes and etcd list each failed check as `[-]NAME failed`. The rest of the body is free text.
fn of_reply(url: &Url, status: u16, body: &str) -> Health {
    match status {
        200..=399 => return Health::Passes,
        401 | 403 => return Health::Answers,
        _ => {}
    }
    let is_name = |name: &&str| {
        name.len() <= 80 && name.chars().all(|c| c.is_ascii_alphanumeric() || "/_-".contains(c))
    };
    let names = body.lines().filter_map(|line| Some(line.strip_prefix("[-]")?.split_once(" failed")?.0));
    let failed = Vec::from_iter(names.filter(is_name));
    let mut why = format!("{}{} answers {status}", url.origin().ascii_serialization(), url.path());
    if !failed.is_empty() {
        why += &format!(" (failed: {})", name_some(&failed, |name| (*name).into()));
    }
    Health::Fails {
        why,
        blames_etcd: !failed.is_empty() && failed.iter().all(|name| name.starts_with("etcd")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_failed_checks_are_taken_from_a_reply() {
        let url = "https://127.0.0.1:6443/livez?key=secret".parse().unwrap();
        let fails = |end: &str, blames_etcd| Health::Fails {
            why: format!("https://127.0.0.1:6443/livez answers 500{end}"),
            blames_etcd,
        };
        for (status, body, expected) in [
            (200, "ok", Health::Passes),
            (401, "", Health::Answers),
            (500, "password=secret\n[-]a=secret failed", fails("", false)),
            (500, "[+]ping ok\n[-]etcd failed: secret", fails(" (failed: etcd)", true)),
            (500, "[-]etcd failed: x\n[-]log failed: y", fails(" (failed: etcd; log)", false)),
        ] {
            assert_eq!(of_reply(&url, status, body), expected);
        }
    }
}
