//! Lists a store of objects, wherever it is, a page at a time.

mod directory;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use secrecy::SecretString;

use super::Error;
use super::azure::blob;
use super::openstack::{Cloud, swift};
use crate::duration::human;
use crate::watch::backup::config::Location;

/// Keeps a page of Azure's XML under a megabyte.
pub const PAGE_SIZE: usize = 1000;

/// These two end a listing that never would.
const MOST_PAGES: usize = 10_000;
const LONGEST: Duration = Duration::from_secs(120);

/// A smaller difference may be only the rounding of a date, and the reply's time on its way.
const SAME_CLOCK: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub name: String,
    pub size: u64,
    pub modified: Timestamp,
}

pub struct Page {
    pub objects: Vec<Object>,
    /// The marker that asks for the next page, if there is one.
    pub next: Option<String>,
    /// The store's clock as it replied, rounded down to a second.
    pub date: Option<Timestamp>,
}

/// Shows `visitor` every object in `folder`, which is empty or ends in a slash, named as seen from
/// `location`. Times are moved to the host's clock, so an age is right even where that clock is not.
///
/// After an error, the visitor may have seen only some.
pub async fn visit(
    location: &Location,
    folder: &str,
    token: Option<(&SecretString, Option<&Cloud>)>,
    mut visitor: impl FnMut(&Object),
) -> Result<(), Error> {
    match (location, token) {
        (Location::Directory(root), _) => directory::visit(root, folder, visitor).await,
        (Location::Blob { container, prefix, tls }, Some((secret, _))) => {
            let (container, wanted) =
                (blob::Container::new(container, tls, secret).await?, [prefix, folder].concat());
            follow(async |marker| container.page(&wanted, marker).await, prefix, folder, &mut visitor).await
        }
        (Location::Swift { container, prefix, ca }, Some((secret, Some(cloud)))) => {
            let mut cloud = cloud.clone();
            cloud.tls.ca = ca.clone().or(cloud.tls.ca);
            let (container, wanted) =
                (swift::Container::new(container, secret, &cloud).await?, [prefix, folder].concat());
            follow(async |marker| container.page(&wanted, marker).await, prefix, folder, &mut visitor).await
        }
        _ => Err(Error::Failed(format!("there is no token that can list {location}"))),
    }
}

async fn follow(
    fetch: impl AsyncFn(Option<&str>) -> Result<Page, Error>,
    prefix: &str,
    folder: &str,
    visitor: &mut impl FnMut(&Object),
) -> Result<(), Error> {
    let (mut marker, started) = (None, tokio::time::Instant::now());
    for _ in 0..MOST_PAGES {
        let page = fetch(marker.as_deref()).await?;
        let host_ahead = page.date.map(|date| Timestamp::now().duration_since(date));
        let host_ahead = host_ahead.filter(|ahead| ahead.abs() >= SAME_CLOCK).unwrap_or_default();
        for mut object in page.objects {
            if object.name.strip_prefix(prefix).is_some_and(|name| name.starts_with(folder)) {
                object.name.drain(..prefix.len());
                object.modified = object.modified.checked_add(host_ahead).unwrap_or(object.modified);
                visitor(&object);
            }
        }
        if page.next.is_none() {
            return Ok(());
        }
        if page.next == marker {
            return Err(Error::Failed("the store gives the same page again and again".into()));
        }
        if started.elapsed() > LONGEST {
            return Err(Error::Failed(format!(
                "the listing takes longer than the limit of {}",
                human(LONGEST)
            )));
        }
        marker = page.next;
    }
    Err(Error::Failed(format!("the listing is longer than the limit of {MOST_PAGES} pages")))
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
        let object =
            |name: &&str| Object { name: name.to_string(), size: 1, modified: Timestamp::UNIX_EPOCH };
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
        assert!(names(slow).await.unwrap_err().contains("limit of 2m"));
    }
}
