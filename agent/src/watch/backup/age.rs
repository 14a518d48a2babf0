//! When a backup was taken. A copy, or a change of metadata, renews the time that a store lists.

use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::remote::objects::Object;

/// A time with no zone may be local, and no zone is further behind UTC than this.
const LATEST_ZONE: Offset = Offset::constant(-12);

/// From 2014 to 2033. A later number of ten digits cannot be told from a date with its hour.
const UNIX_SECONDS: std::ops::Range<i64> = 1_400_000_000..2_000_000_000;

pub fn since(time: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(time).try_into().unwrap_or_default()
}

/// Gives the object the earliest time that anything proves.
pub fn by_best_evidence(mut object: Object) -> Object {
    // The name may be by the store's clock or by this host's, so the later reading counts.
    let slack = object.host_ahead.max(SignedDuration::ZERO);
    let named = in_name(&object.name).and_then(|time| time.checked_add(slack).ok());
    // A name is chosen before the upload, which takes a while.
    let named = named.filter(|time| object.modified.duration_since(*time).as_secs() > 60);
    for (time, evidence) in [(object.created, "its creation"), (named, "its name")] {
        if let Some(time) = time.filter(|time| *time < object.modified) {
            object.modified = time;
            object.dated_by = Some(evidence);
        }
    }
    object
}

/// The latest moment that any time in the file's name, or else in its folder's name, can mean. An earlier one may be
/// a part of the host's name.
fn in_name(name: &str) -> Option<Timestamp> {
    name.rsplit('/').take(2).find_map(|step| {
        let follows_digit = |index: usize| step[..index].ends_with(|c: char| c.is_ascii_digit());
        let digits = step.match_indices(|c: char| c.is_ascii_digit()).map(|(index, _)| index);
        let numbers = digits.filter(|&index| !follows_digit(index)).map(|index| &step[index..]);
        numbers.filter_map(|text| unix_time(text).or_else(|| calendar_time(text))).max()
    })
}

/// In seconds or milliseconds, as k3s, RKE2 and etcd-backup-restore write it.
fn unix_time(text: &str) -> Option<Timestamp> {
    let number = text.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
    let seconds = number.parse::<i64>().ok().map(|time| if number.len() == 13 { time / 1000 } else { time });
    Timestamp::from_second(seconds.filter(|seconds| UNIX_SECONDS.contains(seconds))?).ok()
}

/// Year, month and day, and then perhaps a time of day and a zone, with any usual separators or none.
fn calendar_time(mut text: &str) -> Option<Timestamp> {
    let mut field = |separators: &[char], length: usize| {
        let (digits, rest) = text.strip_prefix(separators).unwrap_or(text).split_at_checked(length)?;
        let number =
            digits.parse::<i16>().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        text = rest;
        Some(number)
    };
    let year = field(&[], 4).filter(|year| (2014..2100).contains(year))?;
    let month = field(&['-', '_', '.'], 2)?;
    let day = field(&['-', '_', '.'], 2)?;
    let date = Date::new(year, month as i8, day as i8).ok()?;
    let hour = field(&['T', '-', '_', ' ', '.'], 2);
    let minute = hour.and_then(|_| field(&[':', '-', '_', '.'], 2));
    let second = minute.and_then(|_| field(&[':', '-', '_', '.'], 2));
    let time = match (hour, minute) {
        (Some(hour @ ..24), Some(minute @ ..60)) => Some((hour as i8, minute as i8)),
        _ => None,
    };
    // More digits or letters make it a part of some longer number or hash.
    let is_utc = text.starts_with('Z') || text.trim_start_matches(['-', '_']).starts_with("UTC");
    if !is_utc && text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return None;
    }
    let (hour, minute) = time.unwrap_or((23, 59));
    let zone = if is_utc { Some(Offset::UTC) } else { time.and(stated_zone(text)) };
    let moment = date.at(hour, minute, second.unwrap_or(59).min(59) as i8, 0);
    zone.unwrap_or(LATEST_ZONE).to_timestamp(moment).ok()
}

/// Such as `+02:00`. After a minus there may be a serial number, so that is not read.
fn stated_zone(text: &str) -> Option<Offset> {
    Offset::from_hours(text.strip_prefix('+')?.get(..2)?.parse().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_latest_time_that_it_can_mean() {
        for (name, expected) in [
            ("2026-01-02T03:04:05Z-000001/etcd.backup.gz", "2026-01-02T03:04:05Z"),
            ("etcd-snapshot-node-20200101-1767323045.zip", "2026-01-02T03:04:05Z"),
            ("v2/Full-00000000-1500000000-1767323045.gz", "2026-01-02T03:04:05Z"),
            ("etcd-20260102T030405Z-master-20200101.db", "2026-01-02T03:04:05Z"),
            ("snapshot-1767323045123.db", "2026-01-02T03:04:05Z"),
            ("etcd-20260102T030405Z.db", "2026-01-02T03:04:05Z"),
            ("2026-01-02T05:04:05+02:00.db", "2026-01-02T03:04:05Z"),
            ("etcd-2026-01-02_03:04:05/snapshot.db", "2026-01-02T15:04:05Z"),
            ("é202601020304.db", "2026-01-02T15:04:59Z"),
            ("2025-01-01/etcd-2026-01-02.db", "2026-01-03T11:59:59Z"),
            ("etcd-20260102-000001.db", "2026-01-02T12:00:01Z"),
            ("etcd-20260102-99.db", "2026-01-03T11:59:59Z"),
            ("2020-01-01/cluster/latest.db", ""),
            ("etcd-3.5.16-10.20.30.40.db", ""),
            ("2026-13-01.db", ""),
            ("ab20200101cd.db", ""),
            ("1500000000ab.db", ""),
            ("2026é", ""),
        ] {
            assert_eq!(in_name(name).map(|time| time.to_string()).unwrap_or_default(), expected, "{name}");
        }
    }

    #[test]
    fn the_earliest_evidence_counts_unless_a_clock_explains_it() {
        let at = |second: i64| Timestamp::from_second(1_700_000_000 + second).ok();
        for (name, created, host_ahead, expected, evidence) in [
            ("a", None, 0, 7200, None),
            ("a-1700007190", None, 0, 7200, None),
            ("a-1700009000", None, 0, 7200, None),
            ("a-1700000000", None, 0, 0, Some("its name")),
            ("a-1700000000", None, 7200, 7200, None),
            ("a", at(100), 0, 100, Some("its creation")),
        ] {
            let host_ahead = SignedDuration::from_secs(host_ahead);
            let object =
                by_best_evidence(Object { created, host_ahead, ..Object::new(name.into(), 1, at(7200)) });
            assert_eq!((Some(object.modified), object.dated_by), (at(expected), evidence), "{name}");
        }
    }
}
