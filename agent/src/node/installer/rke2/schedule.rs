//! A snapshot schedule, as Go's robfig/cron reads it.

use std::time::Duration;

use croner::parser::CronParser;
use jiff::civil::{DateTime, date};

use crate::duration::{self, DAY};

/// More than the minutes of a day, and more than the days of four years.
const MAX_RUNS: usize = 1500;

/// The longest time from one run to the next.
pub fn longest_gap(schedule: &str) -> Option<Duration> {
    // A time zone moves all runs alike.
    let is_zone = |field: &&str| field.starts_with("TZ=") || field.starts_with("CRON_TZ=");
    match Vec::from_iter(schedule.split_whitespace().skip_while(is_zone))[..] {
        ["@every", interval] => duration::parse(interval).ok(),
        ["@midnight"] => Some(DAY),
        [nickname] => longest(&runs(nickname)?),
        // The times of a day and the days are listed apart, since together they can be millions.
        [minute, hour, day, month, weekday] => {
            let times = runs(&format!("{minute} {hour} * * *"))?;
            let days = runs(&format!("0 0 {day} {month} {weekday}"))?;
            let first = *times.first()?;
            let last = times.iter().take_while(|time| time.date() == first.date()).last()?;
            let across_days = longest(&days)? - last.duration_since(first).unsigned_abs();
            Some(across_days.max(longest(&times)?))
        }
        _ => None,
    }
}

/// From a fixed day, so that the result does not change with the date. The years hold two leap days.
fn runs(pattern: &str) -> Option<Vec<DateTime>> {
    let cron = CronParser::builder().sloppy_ranges(true).build().parse(pattern).ok()?;
    let runs = cron.iter_after(date(2023, 12, 31).at(23, 59, 59, 0));
    Some(runs.take_while(|run| run.year() <= 2028).take(MAX_RUNS).collect())
}

fn longest(runs: &[DateTime]) -> Option<Duration> {
    runs.windows(2).map(|pair| pair[1].duration_since(pair[0]).unsigned_abs()).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_gap_of_any_schedule_is_found() {
        for (schedule, expected) in [
            ("0 */12 * * *", Some("12h")),
            ("0 1,6,11,16,21,23 * * *", Some("5h")),
            ("*/15 * * * *", Some("15m")),
            ("5/20 * * * *", Some("20m")),
            ("*/45 * * * *", Some("45m")),
            ("30 2 * * ?", Some("24h")),
            ("0 9-17 * * MON-FRI", Some("64h")),
            ("* * * * 1-5", Some("48h1m")),
            ("0 0 * * 0", Some("7d")),
            ("0 0 1 * *", Some("31d")),
            ("CRON_TZ=Asia/Tokyo 0 3,15 * * *", Some("12h")),
            ("@hourly", Some("1h")),
            ("@weekly", Some("7d")),
            ("@every 1h30m", Some("90m")),
            ("0 */0 * * *", None),
            ("0 0 31 2 *", None),
            ("", None),
        ] {
            assert_eq!(
                longest_gap(schedule),
                expected.map(|text| duration::parse(text).unwrap()),
                "{schedule}"
            );
        }
    }
}
