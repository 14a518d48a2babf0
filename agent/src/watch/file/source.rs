//! Reads a source, and takes it as the good copy once it has stopped changing and is whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use tokio::time::Instant;

use super::DISK_TIMEOUT;
use super::content::Content;
use super::fitness::{self, Unfit};
use crate::host::blocking::PeriodicJob;
use crate::host::publish::{Place, Protected, places_on_the_way};
use crate::host::settle;
use crate::input;

/// How long a source must stay the same before it is believed.
pub const SETTLE_TIME: Duration = Duration::from_millis(1500);

#[derive(Clone, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Changing,
    Good,
    Absent,
    /// With a sentence that says why.
    Unusable(String),
    /// Its certificate has expired, and that of the good copy had not.
    Expired(String),
}

#[derive(Clone, PartialEq)]
struct Reading {
    bytes: Result<Arc<[u8]>, State>,
    /// The inode's ctime, which no writer can set back.
    changed: Option<SystemTime>,
}

pub struct Source {
    path: PathBuf,
    reader: PeriodicJob<(Reading, Vec<Place>, bool)>,
    /// The last reading, and when it will have been the same for long enough.
    last: Option<(Reading, Instant)>,
    pub state: State,
    /// Until the source gives one, it is what an earlier run left at a target.
    pub good: Option<Arc<Content>>,
    /// Every name on the way to it, as of the last reading. A target must not wait for the source's disk to find it out.
    pub places: Vec<Place>,
    /// It is, or has been, a token or credentials. A good copy of those may outlive them.
    pub is_secret: bool,
}

impl Source {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            reader: PeriodicJob::new(DISK_TIMEOUT),
            last: None,
            state: State::Changing,
            good: None,
            places: Vec::new(),
            is_secret: false,
        }
    }

    pub async fn look(&mut self, protected: Arc<Protected>) {
        let path = self.path.clone();
        let work = move || (read(&path), places_on_the_way(&path), protected.is_secret(&path));
        match self.reader.run_on(&self.path, work).await {
            Some((reading, places, is_secret)) => {
                self.places = places;
                self.is_secret |= is_secret;
                self.consider(reading, Instant::now());
            }
            None => {
                self.state = self.unusable("cannot be read: its disk does not answer");
                self.last = None;
            }
        }
    }

    /// How soon a source that is changing is worth another look.
    pub fn settles_in(&self) -> Option<Duration> {
        let (_, settles_at) = self.last.as_ref().filter(|_| self.state == State::Changing)?;
        Some(*settles_at - Instant::now())
    }

    fn unusable(&self, what: &str) -> State {
        State::Unusable(format!("{} {what}", self.path.display()))
    }

    fn consider(&mut self, reading: Reading, now: Instant) {
        // An expiry is judged again, since the clock may have been wrong.
        let is_final = !matches!(self.state, State::Changing | State::Expired(_));
        let settles_at = match &self.last {
            Some((last, _)) if *last == reading && is_final => return,
            Some((last, settles_at)) if *last == reading => *settles_at,
            Some(_) => now + SETTLE_TIME,
            // At the first look, only the file's own time tells how long it has been the same.
            None => {
                let age =
                    reading.changed.map_or(SETTLE_TIME, |changed| changed.elapsed().unwrap_or_default());
                now + SETTLE_TIME.saturating_sub(age)
            }
        };
        self.state = match &reading.bytes {
            Ok(bytes) if self.good.as_ref().is_some_and(|good| *good.bytes == **bytes) => State::Good,
            _ if now < settles_at => State::Changing,
            Ok(bytes) => self.take(bytes),
            Err(state) => state.clone(),
        };
        self.last = Some((reading, settles_at));
    }

    fn take(&mut self, bytes: &[u8]) -> State {
        let new = match Content::parse(bytes.into()) {
            Ok(new) => new,
            Err(why) => return self.unusable(&format!("{why:#}")),
        };
        match self.good.as_ref().and_then(|good| fitness::loss(good, &new, Timestamp::now())) {
            Some(why @ Unfit::Expired(_)) => State::Expired(format!("{} {why}", self.path.display())),
            Some(why) => self.unusable(&why.to_string()),
            None => {
                self.good = Some(Arc::new(new));
                State::Good
            }
        }
    }
}

fn read(path: &Path) -> Reading {
    let bytes = input::read(path, input::FILE_LIMIT).map(Arc::from);
    let bytes = bytes
        .map_err(|error| if error.is_absent() { State::Absent } else { State::Unusable(error.to_string()) });
    // After the read, so that a write during it counts.
    Reading { bytes, changed: settle::change_time(path) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_has_settled_replaces_the_good_copy() {
        let (mut source, start) = (Source::new("/s".into()), Instant::now());
        let pem = "-----BEGIN X-----\n-----END X-----\n";
        let unusable = |why: &str| State::Unusable(why.into());
        for (second, (text, state, good)) in (0..).zip([
            (Some("one"), State::Good, "one"),
            (Some("t"), State::Changing, "one"),
            (Some("tw"), State::Changing, "one"),
            (Some("two"), State::Changing, "one"),
            (Some("two"), State::Changing, "one"),
            (Some("two"), State::Good, "two"),
            (None, State::Changing, "two"),
            (Some("two"), State::Good, "two"),
            (None, State::Changing, "two"),
            (None, State::Changing, "two"),
            (None, State::Absent, "two"),
            (Some(pem), State::Changing, "two"),
            (Some(pem), State::Changing, "two"),
            (Some(pem), State::Good, pem),
            (Some("<html>"), State::Changing, pem),
            (Some("<html>"), State::Changing, pem),
            (Some("<html>"), unusable("/s held PEM, and now holds none"), pem),
        ]) {
            let bytes = text.map(|text| text.as_bytes().into()).ok_or(State::Absent);
            source.consider(Reading { bytes, changed: None }, start + Duration::from_secs(second));
            assert_eq!(
                (&source.state, &*source.good.as_ref().unwrap().bytes),
                (&state, good.as_bytes()),
                "{second}"
            );
        }
    }
}
