//! Lists and reads a Swift container.

use reqwest::Method;
use secrecy::SecretString;
use serde::Deserialize;

use super::session::{SWIFT, Session};
use super::{Cloud, time};
use crate::remote::Error;
use crate::remote::http::{Download, Reply};
use crate::remote::objects::{Object, PAGE_SIZE, Page};

/// Swift's own default limit for a static large object.
const MAX_SEGMENTS: usize = 1000;

pub struct Container<'a> {
    session: Session,
    name: &'a str,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    bytes: u64,
    last_modified: String,
}

#[derive(Deserialize)]
struct Segment {
    /// `/CONTAINER/NAME`. Absent where the manifest holds the data itself.
    name: Option<String>,
}

impl<'a> Container<'a> {
    pub async fn new(name: &'a str, secret: &SecretString, cloud: &Cloud) -> Result<Self, Error> {
        Ok(Self { session: Session::new(SWIFT, secret, cloud).await?, name })
    }

    pub async fn page(&self, prefix: &str, marker: Option<&str>) -> Result<Page, Error> {
        let limit = PAGE_SIZE.to_string();
        let mut query = vec![("format", "json"), ("limit", &limit), ("prefix", prefix)];
        query.extend(marker.map(|marker| ("marker", marker)));
        let reply = self.session.send(Method::GET, &[self.name], &query, None).await?;
        let entries: Vec<Entry> = if reply.status == 204 { Vec::new() } else { reply.json()? };
        let object =
            |Entry { name, bytes, last_modified }| Object::new(name, bytes, time::parse(&last_modified));
        Ok(Page {
            // A server may cut a page shorter than we asked, so only an empty one is the last.
            next: entries.last().map(|entry| entry.name.clone()),
            objects: entries.into_iter().map(object).collect(),
            date: reply.date(),
        })
    }

    /// Swift joins the segments of a large object as it sends them.
    pub async fn open(&self, name: &str, length: Option<usize>) -> Result<Download, Error> {
        self.session.open(&self.path(name), length).await
    }

    /// The size of the segments, if this is the manifest of a large object. A listing shows a dynamic one as empty.
    pub async fn large_size(&self, name: &str) -> Result<Option<u64>, Error> {
        let head = self.head(&self.path(name)).await?.filter(is_large);
        Ok(head.and_then(|head| head.header("content-length")?.parse().ok()))
    }

    /// The first segment that a static large object names, and that is gone.
    pub async fn missing_segment(&self, name: &str) -> Result<Option<String>, Error> {
        let path = self.path(name);
        if !self.head(&path).await?.is_some_and(|head| is_static(&head)) {
            return Ok(None);
        }
        let segments: Vec<Segment> = self.session.get(&path, &[("multipart-manifest", "get")]).await?;
        for name in segments.into_iter().filter_map(|segment| segment.name).take(MAX_SEGMENTS) {
            if self.head(&Vec::from_iter(name.trim_start_matches('/').split('/'))).await?.is_none() {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    async fn head(&self, path: &[&str]) -> Result<Option<Reply>, Error> {
        match self.session.send(Method::HEAD, path, &[], None).await {
            Err(error) if error.status() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    fn path<'n>(&'n self, name: &'n str) -> Vec<&'n str> {
        [self.name].into_iter().chain(name.split('/')).collect()
    }
}

pub fn is_large(head: &Reply) -> bool {
    head.headers.contains_key("x-object-manifest") || is_static(head)
}

fn is_static(head: &Reply) -> bool {
    head.header("x-static-large-object").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
