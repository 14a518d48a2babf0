//! Lists and reads an Azure Blob container.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::AUTHORIZATION;
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use crate::config::Tls;
use crate::remote::http::{Client, Download, Reply, secret_header, up_to};
use crate::remote::objects::{Object, PAGE_LIMIT, PAGE_SIZE, Page};
use crate::remote::{Error, quote};

const SERVICE: &str = "Azure Blob";

/// Takes bearer tokens, and is the newest that Azure Stack Hub knows.
const API_VERSION: &str = "2019-07-07";

/// Azure gives itself 30 s for a page, and needs them where many blobs have been deleted.
const PAGE_TIMEOUT: Duration = Duration::from_secs(45);

pub struct Container<'a> {
    client: Client,
    url: &'a Url,
    secret: &'a SecretString,
}

impl<'a> Container<'a> {
    pub async fn new(url: &'a Url, tls: &Tls, secret: &'a SecretString) -> Result<Self, Error> {
        Ok(Self { client: Client::new(SERVICE, tls).await?, url, secret })
    }

    pub async fn page(&self, prefix: &str, marker: Option<&str>) -> Result<Page, Error> {
        let client = self.client.clone().with_timeout(PAGE_TIMEOUT);
        let reply = client.fetch(self.get(page_url(self.url, prefix, marker))?, PAGE_LIMIT).await?;
        self.require_success(&reply)?;
        let page = parse_page(&reply.body).ok_or_else(|| {
            Error::Failed(format!("{SERVICE} answers with something other than a whole listing"))
        })?;
        Ok(Page { date: reply.date(), ..page })
    }

    pub async fn open(&self, name: &str, length: Option<usize>) -> Result<Download, Error> {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(name.split('/'));
        }
        let download = self.client.open(up_to(self.get(url)?, length)).await?;
        self.require_success(&download.head).map(|()| download)
    }

    fn get(&self, url: Url) -> Result<RequestBuilder, Error> {
        let request = self.client.request(Method::GET, url).header("x-ms-version", API_VERSION);
        Ok(request.header(AUTHORIZATION, secret_header("Bearer ", self.secret)?))
    }

    fn require_success(&self, reply: &Reply) -> Result<(), Error> {
        if reply.is_success() {
            Ok(())
        } else {
            Err(reply.error(quote(&reason(reply), &[self.secret.expose_secret()])))
        }
    }
}

fn page_url(container: &Url, prefix: &str, marker: Option<&str>) -> Url {
    let query = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("restype", "container"), ("comp", "list"), ("maxresults", &PAGE_SIZE.to_string())])
        .append_pair("include", "metadata")
        .extend_pairs((!prefix.is_empty()).then_some(("prefix", prefix)))
        .extend_pairs(marker.map(|marker| ("marker", marker)))
        .finish();
    let mut url = container.clone();
    // Not every server reads a plus as a space.
    url.set_query(Some(&query.replace('+', "%20")));
    url
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
struct Blobs {
    #[serde(default, rename = "Blob")]
    all: Vec<Blob>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: String,
    properties: Properties,
    metadata: Option<BTreeMap<String, IgnoredAny>>,
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "Last-Modified")]
    modified: String,
    #[serde(rename = "Creation-Time")]
    created: Option<String>,
    #[serde(rename = "Content-Length")]
    size: u64,
}

fn parse_page(body: &[u8]) -> Option<Page> {
    let listing: Listing = quick_xml::de::from_str(&String::from_utf8_lossy(body)).ok()?;
    let time = |text: &str| Timestamp::try_from(httpdate::parse_http_date(text).ok()?).ok();
    let objects = listing.blobs.all.into_iter().map(|Blob { name, properties, metadata }| {
        // A blob that is overwritten can keep its time of creation. So that time counts only where a change of
        // metadata can explain the later one. rclone writes `mtime` with each upload.
        let is_overwritten =
            metadata.is_some_and(|all| all.keys().all(|key| key.eq_ignore_ascii_case("mtime")));
        let created = properties.created.filter(|_| !is_overwritten).and_then(|text| time(&text));
        Object { created, ..Object::new(name, properties.size, time(&properties.modified)) }
    });
    Some(Page {
        objects: objects.collect(),
        next: listing.next_marker.filter(|marker| !marker.trim().is_empty()),
        date: None,
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Refusal {
    code: Option<String>,
    message: String,
    authentication_error_detail: Option<String>,
}

fn reason(reply: &Reply) -> String {
    let refusal: Refusal = quick_xml::de::from_str(&String::from_utf8_lossy(&reply.body)).unwrap_or_default();
    let code = refusal.code.as_deref().or_else(|| reply.header("x-ms-error-code"));
    // The message's other lines are a request id and a time.
    let words =
        refusal.authentication_error_detail.as_deref().or_else(|| refusal.message.trim().lines().next());
    [code, words].into_iter().flatten().collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "\u{feff}<?xml version=\"1.0\" encoding=\"utf-8\"?><EnumerationResults ContainerName=\"c\">\
        <Prefix/><Blobs><Blob><Name>a &amp; b</Name><Properties><Etag>1</Etag>\
        <Last-Modified>Thu, 01 Jan 1970 00:01:00 GMT</Last-Modified><Content-Length>7</Content-Length>\
        </Properties><OrMetadata/></Blob></Blobs><NextMarker>2!x</NextMarker></EnumerationResults>";

    #[test]
    fn a_page_gives_its_blobs_and_the_next_marker() {
        let page = parse_page(LISTING.as_bytes()).unwrap();
        let blob = &page.objects[0];
        assert_eq!((blob.name.as_str(), blob.size, blob.modified.as_second()), ("a & b", 7, 60));
        assert_eq!(page.next.as_deref(), Some("2!x"));
        let last = parse_page(b"<EnumerationResults><Blobs /><NextMarker /></EnumerationResults>").unwrap();
        assert!(last.objects.is_empty() && last.next.is_none());
    }

    #[test]
    fn the_time_of_creation_counts_unless_only_an_upload_can_have_changed_the_blob() {
        let listing =
            LISTING.replace("<Etag>", "<Creation-Time>Thu, 01 Jan 1970 00:00:09 GMT</Creation-Time><Etag>");
        for (metadata, expected) in [
            ("<Metadata><keep>yes</keep></Metadata>", Some(9)),
            ("<Metadata />", None),
            ("<Metadata><Mtime>1</Mtime></Metadata>", None),
        ] {
            let page = parse_page(listing.replace("<OrMetadata/>", metadata).as_bytes()).unwrap();
            assert_eq!(page.objects[0].created.map(Timestamp::as_second), expected, "{metadata}");
        }
    }

    #[test]
    fn only_a_whole_listing_is_a_page() {
        for end in 0..LISTING.len() {
            assert!(parse_page(&LISTING.as_bytes()[..end]).is_none(), "cut at {end}");
        }
        assert!(parse_page(b"<html><body>Please sign in</body></html>").is_none());
        assert!(parse_page("<a>".repeat(100_000).as_bytes()).is_none());
    }

    #[test]
    fn a_prefix_and_a_marker_stay_text() {
        let url = page_url(&"https://a/c".parse().unwrap(), "a b+&/", Some("2!#="));
        assert!(url.as_str().ends_with("&prefix=a%20b%2B%26%2F&marker=2%21%23%3D"), "{url}");
    }
}
