//! The few figures that we need from a member's `/metrics`.

use std::collections::BTreeSet;

use super::MAX_MEMBERS;

#[derive(Debug, Default, PartialEq)]
pub struct Metrics {
    /// Absent if the quota is turned off.
    pub quota: Option<u64>,
    /// The ids of the members to which this one has a working connection.
    pub active_peers: BTreeSet<u64>,
    /// Syncs of the write-ahead log. One over 0.512 s is slow.
    pub log_syncs: Syncs,
    /// Commits of the database. One over 0.256 s is slow.
    pub commits: Syncs,
    /// In seconds since 1970.
    pub started: Option<f64>,
}

/// Counted from the member's start. The limits are those of etcd's own alerts, rounded to a histogram's bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Syncs {
    pub fast: u64,
    pub all: u64,
    pub seconds: f64,
}

impl Syncs {
    pub fn slow(self) -> u64 {
        self.all.saturating_sub(self.fast)
    }
}

impl Metrics {
    /// `None` if the text is not etcd's.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (mut metrics, mut is_etcd) = (Self::default(), false);
        let is_wanted = |line: &&[u8]| line.starts_with(b"etcd_") || line.starts_with(b"process_start");
        let lines =
            text.split(|&byte| byte == b'\n').filter(is_wanted).filter_map(|line| str::from_utf8(line).ok());
        for (series, value) in lines.filter_map(|line| line.rsplit_once(' ')) {
            let Some(value) = value.parse::<f64>().ok().filter(|value| value.is_finite()) else { continue };
            let count = value as u64;
            match series {
                "etcd_server_quota_backend_bytes" => {
                    metrics.quota = (count > 0).then_some(count);
                    is_etcd = true;
                }
                "etcd_disk_wal_fsync_duration_seconds_bucket{le=\"0.512\"}" => metrics.log_syncs.fast = count,
                "etcd_disk_wal_fsync_duration_seconds_count" => metrics.log_syncs.all = count,
                "etcd_disk_wal_fsync_duration_seconds_sum" => metrics.log_syncs.seconds = value,
                "etcd_disk_backend_commit_duration_seconds_bucket{le=\"0.256\"}" => {
                    metrics.commits.fast = count
                }
                "etcd_disk_backend_commit_duration_seconds_count" => metrics.commits.all = count,
                "etcd_disk_backend_commit_duration_seconds_sum" => metrics.commits.seconds = value,
                "process_start_time_seconds" => metrics.started = Some(value),
                _ if count > 0 && metrics.active_peers.len() < MAX_MEMBERS => {
                    metrics.active_peers.extend(active_peer(series))
                }
                _ => {}
            }
        }
        is_etcd.then_some(metrics)
    }
}

fn active_peer(series: &str) -> Option<u64> {
    let (_, rest) = series.strip_prefix("etcd_network_active_peers{")?.split_once("Remote=\"")?;
    u64::from_str_radix(rest.split('"').next()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_connected_peers_and_a_quota_that_is_on_count() {
        let peers = "etcd_network_active_peers{Local=\"1\",Remote=\"a\"} 1\n\
            etcd_network_active_peers{Local=\"1\",Remote=\"b\"} 0\n";
        let parse =
            |quota| Metrics::parse(format!("{peers}etcd_server_quota_backend_bytes {quota}\n").as_bytes());
        let expected = Metrics { quota: Some(2 << 30), active_peers: [10].into(), ..Metrics::default() };
        assert_eq!(parse("2.147483648e+09"), Some(expected));
        assert_eq!(parse("-1").unwrap().quota, None);
        assert_eq!(parse("NaN"), None);
    }
}
