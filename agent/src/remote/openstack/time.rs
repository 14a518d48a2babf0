//! OpenStack's way of writing a time.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// Swift writes UTC with no zone, as Keystone does for some fields. Ceph's gateway adds one.
pub fn parse(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_utc_unless_it_says_otherwise() {
        for end in [
            "10:00:00.000000Z",
            "10:00:00.000Z",
            "10:00:00Z",
            "10:00:00.000000",
            "10:00:00",
            "19:00:00+09:00",
            "10:00:00+0000",
        ] {
            assert_eq!(parse(&format!("2026-03-01T{end}")).unwrap().as_second(), 1_772_359_200, "{end}");
        }
        assert_eq!(parse("soon"), None);
    }
}
