//! Lists a Swift container.

use reqwest::Method;
use secrecy::SecretString;
use serde::Deserialize;

use super::session::{SWIFT, Session};
use super::{Cloud, time};
use crate::remote::Error;
use crate::remote::objects::{Object, PAGE_SIZE, Page};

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
        Ok(Page {
            // A server may cut a page shorter than we asked, so only an empty one is the last.
            next: entries.last().map(|entry| entry.name.clone()),
            objects: entries.into_iter().map(Entry::into_object).collect::<Result<_, _>>()?,
            date: reply.date(),
        })
    }
}

impl Entry {
    fn into_object(self) -> Result<Object, Error> {
        let modified = time::parse(&self.last_modified)
            .ok_or_else(|| Error::Failed("Swift lists an object whose time cannot be read".into()))?;
        Ok(Object { name: self.name, size: self.bytes, modified })
    }
}
