//! The forms of a backup section's `url`.

use anyhow::{anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::config::Tls;
use crate::remote::objects::{Location, without_secrets};
use crate::remote::s3;

const FORMS: &str = "https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX/, swift://CONTAINER/PREFIX/, \
                     s3://BUCKET/PREFIX/ or file:///DIR/";

pub fn location(text: &str, tls: Tls) -> anyhow::Result<Location> {
    let (scheme, rest) = text.split_once("://").unwrap_or_default();
    match scheme.to_lowercase().as_str() {
        "https" | "http" => blob(&parse_url(text)?, tls),
        // As kops reads it: the names are plain text, with nothing escaped.
        "swift" => match rest.split_once('/').unwrap_or((rest, "")) {
            ("" | "." | "..", _) => bail!("names no container; write swift://CONTAINER/PREFIX/"),
            (container, prefix) => {
                Ok(Location::Swift { container: container.into(), prefix: folder(prefix), ca: tls.ca })
            }
        },
        "s3" => {
            let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
            // Ceph writes a tenant before a colon.
            let is_name = bucket.starts_with(|first: char| first.is_ascii_alphanumeric())
                && bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte));
            ensure!(is_name, "names no bucket; write s3://BUCKET/PREFIX/, and the server in `endpoint`");
            let settings = s3::Settings { tls, ..s3::Settings::default() };
            Ok(Location::S3 { bucket: bucket.into(), prefix: folder(prefix), settings })
        }
        "file" => parse_url(text)?
            .to_file_path()
            .map(Location::Directory)
            .map_err(|()| anyhow!("must have three slashes, as in file:///var/backups/")),
        "azureblob" => {
            let path = without_secrets(rest).trim_end_matches('/');
            Err(anyhow!(
                "azureblob:// means different things in different kops versions; write \
                 https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX/, which is \
                 https://ACCOUNT.blob.core.windows.net/{path}/ if yours begins with the container"
            ))
        }
        _ => bail!("must be {FORMS}"),
    }
}

fn parse_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).map_err(|error| anyhow!("is not a URL ({error})"))?;
    ensure!(
        url.username().is_empty() && [url.password(), url.query(), url.fragment()] == [None; 3],
        "must not hold a password, a SAS or any other query; in a name, write ? as %3F and # as %23"
    );
    Ok(url)
}

fn blob(url: &Url, tls: Tls) -> anyhow::Result<Location> {
    // An emulator has no host name for each account, so the account comes first in its path.
    let is_emulator = url.domain().is_none_or(|domain| !domain.contains('.'));
    ensure!(
        url.scheme() != "http" || is_emulator,
        "must begin with https://, or the token would travel in the clear"
    );
    let steps: Vec<_> = url.path().trim_matches('/').split('/').collect();
    let has_account = steps.len() > 1 && (is_emulator || steps[0] == "devstoreaccount1");
    let (head, prefix) = steps.split_at(1 + usize::from(has_account));
    ensure!(
        !head.contains(&""),
        "names no container; write https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX/"
    );
    let mut container = url.clone();
    container.set_path(&head.join("/"));
    Ok(Location::Blob {
        container,
        prefix: folder(&percent_decode_str(&prefix.join("/")).decode_utf8_lossy()),
        tls,
    })
}

/// With the final slash, `etcd/main` does not take in `etcd/main-old`.
fn folder(prefix: &str) -> String {
    match prefix.trim_matches('/') {
        "" => String::new(),
        prefix => format!("{prefix}/"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_splits_into_a_container_and_a_prefix() {
        for (url, expected) in [
            ("https://a.blob.core.windows.net/c/p/q/", ("https://a.blob.core.windows.net/c", "p/q/")),
            ("https://a.blob.core.windows.net/c", ("https://a.blob.core.windows.net/c", "")),
            ("https://a.b/c/x%20y+z&=é", ("https://a.b/c", "x y+z&=é/")),
            ("https://127.0.0.1:10000/account/c/p", ("https://127.0.0.1:10000/account/c", "p/")),
            ("http://localhost:10000/account/c/", ("http://localhost:10000/account/c", "")),
            ("swift://My Backups/100%/main", ("My Backups", "100%/main/")),
            ("swift://c", ("c", "")),
            ("s3://b.c/a b%", ("b.c", "a b%/")),
        ] {
            let (container, prefix) = match location(url, Tls::default()).unwrap() {
                Location::Blob { container, prefix, .. } => (container.into(), prefix),
                Location::Swift { container, prefix, .. }
                | Location::S3 { bucket: container, prefix, .. } => (container, prefix),
                Location::Directory(_) => panic!("{url} is not local"),
            };
            assert_eq!((container.as_str(), prefix.as_str()), expected);
        }
        assert_eq!(location("file:///a%20b/", Tls::default()).unwrap(), Location::Directory("/a b".into()));
    }
}
