//! Lists and reads a bucket of S3, or of a store that speaks its protocol.

mod settings;

use jiff::Timestamp;
use reqwest::{Method, RequestBuilder};
use rusty_s3::UrlStyle;
use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

use self::settings::Account;
pub use self::settings::Settings;
use super::http::{Client, Download, Reply, up_to};
use super::objects::{Object, PAGE_LIMIT, PAGE_SIZE, Page};
use super::{Error, quote};
use crate::host::unblock;

const SERVICE: &str = "S3";

/// S3 allows clocks to differ by this much.
const SIGNATURE_SECONDS: u64 = 15 * 60;

/// The signature is in the URL, and servers log URLs. It covers this header, whose value is random,
/// so a logged URL opens nothing.
const NONCE_HEADER: &str = "x-hostkeel-nonce";

pub struct Bucket {
    client: Client,
    bucket: rusty_s3::Bucket,
    account: Account,
}

impl Bucket {
    /// Reads the credentials now, so that a changed key is picked up.
    pub async fn new(name: &str, settings: &Settings) -> Result<Self, Error> {
        let owned = settings.clone();
        let account = unblock(move || owned.account()).await?;
        let bucket = address(name, &account).ok_or_else(|| {
            Error::Failed("the bucket, its region and its endpoint do not make a URL".into())
        })?;
        Ok(Self { client: Client::new(SERVICE, &settings.tls).await?, bucket, account })
    }

    pub async fn page(&self, prefix: &str, marker: Option<&str>) -> Result<Page, Error> {
        let size = PAGE_SIZE.to_string();
        let mut query = Vec::from_iter(marker.map(|marker| ("continuation-token", marker)));
        query.extend([("list-type", "2"), ("max-keys", &size), ("prefix", prefix)]);
        let reply = self.client.fetch(self.get(self.bucket.base_url().clone(), &query)?, PAGE_LIMIT).await?;
        self.require_success(&reply)?;
        let page = parse_page(&reply.body).ok_or_else(|| {
            Error::Failed(format!("{SERVICE} answers with something other than a whole listing"))
        })?;
        Ok(Page { date: reply.date(), ..page })
    }

    pub async fn open(&self, name: &str, length: Option<usize>) -> Result<Download, Error> {
        let download = self.client.open(up_to(self.get(self.bucket.object_url(name), &[])?, length)).await?;
        self.require_success(&download.head).map(|()| download)
    }

    /// `query` must be sorted.
    fn get(&self, url: Url, query: &[(&str, &str)]) -> Result<RequestBuilder, Error> {
        let random = ring::rand::generate(&ring::rand::SystemRandom::new());
        let random = random.map_err(|_| Error::Failed("the kernel gives no random numbers".into()))?;
        let nonce = format!("{:032x}", u128::from_ne_bytes(random.expose()));
        let Account { key_id, secret, session_token, region, .. } = &self.account;
        let url = rusty_s3::signing::sign(
            &Timestamp::now(),
            rusty_s3::Method::Get,
            url,
            key_id,
            secret.expose_secret(),
            session_token.as_ref().map(ExposeSecret::expose_secret),
            region,
            SIGNATURE_SECONDS,
            query.iter().copied(),
            [(NONCE_HEADER, nonce.as_str())].into_iter(),
        );
        Ok(self.client.request(Method::GET, url).header(NONCE_HEADER, nonce))
    }

    fn require_success(&self, reply: &Reply) -> Result<(), Error> {
        if reply.is_success() {
            return Ok(());
        }
        let Refusal { code, message, region } =
            quick_xml::de::from_str(&String::from_utf8_lossy(&reply.body)).unwrap_or_default();
        let secrets = [Some(&self.account.secret), self.account.session_token.as_ref()];
        let secrets: Vec<_> = secrets.into_iter().flatten().map(ExposeSecret::expose_secret).collect();
        match region.as_deref().or(reply.header("x-amz-bucket-region")) {
            Some(region) if region != self.account.region && [301, 307, 400].contains(&reply.status) => {
                Err(Error::Failed(format!(
                    "the bucket is in another region; set region = {:?}",
                    quote(region, &secrets)
                )))
            }
            _ => Err(reply.error(quote(
                &[code, message].into_iter().flatten().collect::<Vec<_>>().join(": "),
                &secrets,
            ))),
        }
    }
}

/// AWS puts the bucket in the host name, unless a dot in it would break TLS. Other stores put it in the path.
fn address(name: &str, Account { endpoint, region, .. }: &Account) -> Option<rusty_s3::Bucket> {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let fits_host = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let (endpoint, style) = match endpoint {
        Some(endpoint) => (format!("{}/", endpoint.as_str().trim_end_matches('/')), UrlStyle::Path),
        None if fits_host => (format!("https://s3.{region}.{domain}"), UrlStyle::VirtualHost),
        None => (format!("https://s3.{region}.{domain}"), UrlStyle::Path),
    };
    rusty_s3::Bucket::new(endpoint.parse().ok()?, style, name.to_owned(), region.clone()).ok()
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    is_truncated: bool,
    next_continuation_token: Option<String>,
    #[serde(default)]
    contents: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    key: String,
    size: u64,
    last_modified: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Refusal {
    code: Option<String>,
    message: Option<String>,
    region: Option<String>,
}

fn parse_page(body: &[u8]) -> Option<Page> {
    let listing: Listing = quick_xml::de::from_str(&String::from_utf8_lossy(body)).ok()?;
    let next = if listing.is_truncated { Some(listing.next_continuation_token?) } else { None };
    let object = |Entry { key, size, last_modified }| Object::new(key, size, last_modified.parse().ok());
    Some(Page { objects: listing.contents.into_iter().map(object).collect(), next, date: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_listing_is_a_page() {
        let listing = "<ListBucketResult><IsTruncated>true</IsTruncated><Contents><Key>a &amp; b</Key><Size>7</Size>\
            <LastModified>1970-01-01T00:01:00.000Z</LastModified></Contents>\
            <NextContinuationToken>1/x=</NextContinuationToken></ListBucketResult>";
        let page = parse_page(listing.as_bytes()).unwrap();
        assert_eq!(page.objects, [Object::new("a & b".into(), 7, Timestamp::from_second(60).ok())]);
        assert_eq!(page.next.as_deref(), Some("1/x="));
        for end in 0..listing.len() {
            assert!(parse_page(&listing.as_bytes()[..end]).is_none(), "cut at {end}");
        }
        assert!(parse_page(listing.replace("NextContinuationToken", "NextMarker").as_bytes()).is_none());
    }

    #[test]
    fn a_bucket_is_in_the_host_name_only_on_aws() {
        for (name, region, endpoint, expected) in [
            ("b", "eu-west-1", None, "https://b.s3.eu-west-1.amazonaws.com/"),
            ("b.c", "cn-north-1", None, "https://s3.cn-north-1.amazonaws.com.cn/b.c/"),
            ("b", "r", Some("https://store:8080/s3"), "https://store:8080/s3/b/"),
        ] {
            let (endpoint, region) = (endpoint.map(|url| url.parse().unwrap()), region.into());
            let account =
                Account { key_id: "k".into(), secret: "s".into(), session_token: None, region, endpoint };
            assert_eq!(address(name, &account).unwrap().base_url().as_str(), expected);
        }
    }
}
