//! Every figure that a subject can report to the metrics.

macro_rules! gauges {
    ($($variant:ident: $name:literal, $help:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Gauge { $($variant),* }

        impl Gauge {
            /// Each with its metric's name, which follows `hostkeel_`, and its help text.
            pub const ALL: &[(Self, &str, &str)] = &[$((Self::$variant, $name, $help)),*];
        }
    };
}

gauges! {
    TokenExpiry: "token_expiry_timestamp_seconds", "When the published token expires";
    CredentialExpiry: "credential_expiry_timestamp_seconds", "When the secret, certificate or password behind a token ends";
    NewestBackup: "backup_timestamp_seconds", "When the newest backup was written";
    VerifiedBackup: "backup_verified_timestamp_seconds", "When a backup was last verified and found good";
    CertificateExpiry: "certificate_expiry_timestamp_seconds", "When the certificate expires";
    ConsumerTokenExpiry: "consumer_token_expiry_timestamp_seconds", "When the token that the program holds expires";
    FreeSpaceRatio: "mount_free_ratio", "The share of the filesystem that is free";
    EtcdVoters: "etcd_voters", "The number of voting members that etcd should have";
    EtcdVotersUp: "etcd_voters_up", "The number of voting members that this member is connected to, with itself";
    EtcdSize: "etcd_size_bytes", "The size of the member's database";
    EtcdSizeInUse: "etcd_size_in_use_bytes", "The size that a defragmentation would leave";
    EtcdQuota: "etcd_quota_bytes", "The size at which etcd refuses writes";
    EtcdRevision: "etcd_revision", "The revision of etcd's data";
    EtcdSyncTime: "etcd_sync_seconds", "The mean time of the member's recent syncs";
    EtcdSlowSyncs: "etcd_slow_sync_ratio", "The share of the member's recent syncs that took over 0.5s";
    EtcdUnreadable: "etcd_unreadable_values", "The number of stored values that the encryption config does not open";
    ProbeLatency: "mount_probe_duration_seconds", "How long the last probe took to write and sync";
    StaleRoutes: "stale_routes", "The number of stale routes";
}

impl Gauge {
    /// Times and counts change seldom, and are reported at once. The others wait for the next regular report.
    pub(super) fn is_urgent(self) -> bool {
        self.is_time() || self == Self::StaleRoutes
    }

    /// A time stays true while its subject cannot be looked at, and an alert on its age must still fire.
    pub(super) fn is_time(self) -> bool {
        let (_, name, _) = Self::ALL[self as usize];
        name.ends_with("_timestamp_seconds")
    }
}

/// The labels of one series, beside `subject`.
pub type Labels = Vec<(&'static str, String)>;
