//! Lists a Swift container.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use reqwest::Method;
use secrecy::SecretString;
use serde::Deserialize;

use super::Cloud;
use super::session::{SWIFT, Session};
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
        let modified = parse_time(&self.last_modified)
            .ok_or_else(|| Error::Failed("Swift lists an object whose time cannot be read".into()))?;
        Ok(Object { name: self.name, size: self.bytes, modified })
    }
}

/// Swift writes UTC with no zone; Ceph's gateway adds one.
fn parse_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_utc_unless_it_says_otherwise() {
        for text in ["1970-01-01T00:01:00.000000", "1970-01-01T00:01:00.000Z", "1970-01-01T09:01:00+09:00"] {
            assert_eq!(parse_time(text).map(Timestamp::as_second), Some(60), "{text}");
        }
        assert_eq!(parse_time("yesterday"), None);
    }
}
