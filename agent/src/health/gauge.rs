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
    NewestBackup: "backup_timestamp_seconds", "When the newest backup was written";
    CertificateExpiry: "certificate_expiry_timestamp_seconds", "When the certificate expires";
    ConsumerTokenExpiry: "consumer_token_expiry_timestamp_seconds", "When the token that the program holds expires";
    FreeSpaceRatio: "mount_free_ratio", "The share of the filesystem that is free";
    StaleRoutes: "stale_routes", "The number of stale routes";
}

impl Gauge {
    /// Times and counts change seldom, and are reported at once. The others wait for the next regular report.
    pub(super) fn is_urgent(self) -> bool {
        let (_, name, _) = Self::ALL[self as usize];
        name.ends_with("_timestamp_seconds") || self == Self::StaleRoutes
    }
}

/// The labels of one series, beside `subject`.
pub type Labels = Vec<(&'static str, String)>;
