//! Lists and reads a store of objects, wherever it is.

mod directory;
mod location;

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use secrecy::SecretString;

pub use self::directory::on_disk;
pub use self::location::{Location, without_secrets};
use super::azure::blob;
use super::http::{self, Download, Limit};
use super::openstack::{Cloud, swift};
use super::{Error, s3};
use crate::duration::human;

/// Keeps a page of Azure's XML under a megabyte, unless the names are very long.
pub const PAGE_SIZE: usize = 1000;
pub const PAGE_LIMIT: Limit = Limit::mib(4);

/// These two end a listing that never would.
const MAX_PAGES: usize = 10_000;
const MAX_TIME: Duration = Duration::from_secs(240);

/// In bytes. Every store allows 1,024 characters in a name, and a marker can hold a name.
const MAX_NAME_LENGTH: usize = 8 << 10;

/// A smaller difference may be only the rounding of a date, and the reply's time on its way.
const SAME_CLOCK: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub name: String,
    pub size: u64,
    /// By the host's clock. [`Timestamp::MIN`] if the store gives no time that makes sense.
    pub modified: Timestamp,
    /// By the store's clock, so it is the same in every listing until the object is written again.
    pub version: Timestamp,
    /// By the host's clock. Absent unless the content is as old as this.
    pub created: Option<Timestamp>,
    /// How far the host's clock is ahead of the store's.
    pub host_ahead: SignedDuration,
    /// What `modified` goes by, if that is not the listed time.
    pub dated_by: Option<&'static str>,
}

impl Object {
    pub fn new(name: String, size: u64, modified: Option<Timestamp>) -> Self {
        let modified = modified.filter(|time| *time >= Timestamp::UNIX_EPOCH).unwrap_or(Timestamp::MIN);
        Self {
            name,
            size,
            modified,
            version: modified,
            created: None,
            host_ahead: SignedDuration::ZERO,
            dated_by: None,
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (&self.name, self.size, self.version) == (&other.name, other.size, other.version)
    }
}

pub struct Page {
    pub objects: Vec<Object>,
    /// The marker that asks for the next page, if there is one.
    pub next: Option<String>,
    /// The store's clock as it replied, rounded down to a second.
    pub date: Option<Timestamp>,
}

/// A token, and the cloud that it gives access to.
pub type Access<'a> = Option<(&'a SecretString, Option<&'a Cloud>)>;

/// Names are as seen from the location, without its prefix.
pub enum Store<'a> {
    Directory(&'a Path),
    Blob(blob::Container<'a>, &'a str),
    Swift(swift::Container<'a>, &'a str),
    S3(s3::Bucket, &'a str),
}

/// An object's content, not yet read.
pub enum Body {
    File(PathBuf),
    Download(Box<Download>),
}

impl<'a> Store<'a> {
    /// Reads local files, and sends nothing.
    pub async fn new(location: &'a Location, token: Access<'a>) -> Result<Self, Error> {
        Ok(match (location, token) {
            (Location::Directory(root), _) => Self::Directory(root),
            (Location::S3 { bucket, prefix, settings }, _) => {
                Self::S3(s3::Bucket::new(bucket, settings).await?, prefix)
            }
            (Location::Blob { container, prefix, tls }, Some((secret, _))) => {
                Self::Blob(blob::Container::new(container, tls, secret).await?, prefix)
            }
            (Location::Swift { container, prefix, ca }, Some((secret, Some(cloud)))) => {
                let mut cloud = cloud.clone();
                cloud.tls.ca = ca.clone().or(cloud.tls.ca);
                Self::Swift(swift::Container::new(container, secret, &cloud).await?, prefix)
            }
            (Location::Blob { .. } | Location::Swift { .. }, _) => {
                return Err(Error::Failed(format!("there is no token that can read {location}")));
            }
        })
    }

    /// Shows `visitor` every object in `folder`, which is empty or ends in a slash. Times are moved to
    /// the host's clock, so an age is right even where that clock is not.
    ///
    /// After an error, the visitor may have seen only some.
    pub async fn visit(&self, folder: &str, visitor: &mut dyn FnMut(&Object)) -> Result<(), Error> {
        let prefix = match self {
            Self::Directory(root) => return directory::visit(root, folder, visitor).await,
            Self::Blob(_, prefix) | Self::Swift(_, prefix) | Self::S3(_, prefix) => *prefix,
        };
        let wanted = [prefix, folder].concat();
        let fetch = async |marker: Option<&str>| match self {
            Self::Blob(container, _) => container.page(&wanted, marker).await,
            Self::Swift(container, _) => container.page(&wanted, marker).await,
            Self::S3(bucket, _) => bucket.page(&wanted, marker).await,
            Self::Directory(_) => unreachable!("a directory has no pages"),
        };
        follow(fetch, prefix, folder, visitor).await
    }

    /// With `length`, it asks for only so many bytes. A store may send more.
    pub async fn open(&self, name: &str, length: Option<usize>) -> Result<Body, Error> {
        let download = match self {
            Self::Directory(root) => return Ok(Body::File(root.join(name))),
            Self::Blob(container, prefix) => container.open(&[prefix, name].concat(), length).await,
            Self::Swift(container, prefix) => container.open(&[prefix, name].concat(), length).await,
            Self::S3(bucket, prefix) => bucket.open(&[prefix, name].concat(), length).await,
        };
        Ok(Body::Download(Box::new(download?)))
    }

    /// The first `length` bytes of a listed object, or all of a shorter one.
    pub async fn first_bytes(&self, object: &Object, length: usize) -> Result<Vec<u8>, Error> {
        let mut download = match self.open(&object.name, Some(length)).await? {
            Body::File(path) => return directory::first_bytes(path, length).await,
            Body::Download(download) => download,
        };
        // Otherwise the object was replaced, or this is some proxy's own page.
        let is_listed_object = download.head.whole_length().is_none_or(|stated| stated == object.size);
        let wanted = object.size.min(length as u64) as usize;
        let mut bytes = Vec::new();
        let read = async {
            while bytes.len() < wanted
                && let Ok(Some(chunk)) = download.chunk().await
            {
                bytes.extend(chunk.iter().take(wanted - bytes.len()));
            }
        };
        let _ = tokio::time::timeout(http::TIMEOUT, read).await;
        if !is_listed_object || bytes.len() < wanted {
            return Err(Error::Failed("the store does not send what it has listed".into()));
        }
        Ok(bytes)
    }
}

/// [`Store::visit`], for one listing.
pub async fn visit(
    location: &Location,
    folder: &str,
    token: Access<'_>,
    mut visitor: impl FnMut(&Object),
) -> Result<(), Error> {
    Store::new(location, token).await?.visit(folder, &mut visitor).await
}

async fn follow(
    fetch: impl AsyncFn(Option<&str>) -> Result<Page, Error>,
    prefix: &str,
    folder: &str,
    visitor: &mut dyn FnMut(&Object),
) -> Result<(), Error> {
    let (mut marker, started) = (None, tokio::time::Instant::now());
    for _ in 0..MAX_PAGES {
        let page = fetch(marker.as_deref()).await?;
        let host_ahead = page.date.map(|date| Timestamp::now().duration_since(date));
        let host_ahead = host_ahead.filter(|ahead| ahead.abs() >= SAME_CLOCK).unwrap_or_default();
        for mut object in page.objects.into_iter().filter(|object| object.name.len() <= MAX_NAME_LENGTH) {
            if object.name.strip_prefix(prefix).is_some_and(|name| name.starts_with(folder)) {
                object.name.drain(..prefix.len());
                object.modified = object.modified.checked_add(host_ahead).unwrap_or(object.modified);
                object.created = object.created.and_then(|created| created.checked_add(host_ahead).ok());
                object.host_ahead = host_ahead;
                visitor(&object);
            }
        }
        if page.next.is_none() {
            return Ok(());
        }
        if page.next.as_ref().is_some_and(|next| next.len() > MAX_NAME_LENGTH) {
            return Err(Error::Failed(
                "the store's marker for its next page is beyond the limit of 8 KiB".into(),
            ));
        }
        if page.next == marker {
            return Err(Error::Failed("the store gives the same page again and again".into()));
        }
        if started.elapsed() > MAX_TIME {
            return Err(Error::Failed(format!(
                "the listing takes longer than the limit of {}",
                human(MAX_TIME)
            )));
        }
        marker = page.next;
    }
    Err(Error::Failed(format!("the listing is longer than the limit of {MAX_PAGES} pages")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Follows pages that are numbered from 0.
    async fn names(page: impl AsyncFn(usize) -> Result<Page, Error>) -> Result<Vec<String>, String> {
        let mut names = Vec::new();
        let fetch =
            async |marker: Option<&str>| page(marker.map_or(0, |marker| marker.parse().unwrap())).await;
        let result = follow(fetch, "p/", "f/", &mut |object| names.push(object.name.clone())).await;
        result.map(|()| names).map_err(|error| error.to_string())
    }

    fn page(names: &[&str], next: Option<usize>) -> Result<Page, Error> {
        let object = |name: &&str| Object::new(name.to_string(), 1, None);
        Ok(Page {
            objects: names.iter().map(object).collect(),
            next: next.map(|next| next.to_string()),
            date: None,
        })
    }

    #[tokio::test]
    async fn an_empty_page_with_a_marker_is_not_the_last() {
        let pages = async |number| match number {
            0 => page(&["p/f/a", "p/other", "q/f/a"], Some(1)),
            1 => page(&[], Some(2)),
            _ => page(&["p/f/b"], None),
        };
        assert_eq!(names(pages).await.unwrap(), ["f/a", "f/b"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_listing_that_breaks_off_or_never_ends_is_an_error() {
        let broken = async |number| {
            if number == 0 { page(&["p/f/a"], Some(1)) } else { Err(Error::Failed("cut".into())) }
        };
        assert_eq!(names(broken).await.unwrap_err(), "cut");
        assert!(names(async |_| page(&[], Some(1))).await.unwrap_err().contains("same page"));
        assert!(names(async |number| page(&[], Some(number + 1))).await.unwrap_err().contains("10000 pages"));
        let slow = async |number| {
            tokio::time::sleep(Duration::from_secs(9)).await;
            page(&[], Some(number + 1))
        };
        assert!(names(slow).await.unwrap_err().contains("limit of 4m"));
    }
}
