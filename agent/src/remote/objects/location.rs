//! Where a store is.

use std::fmt::{self, Display};
use std::path::PathBuf;

use url::Url;

use crate::config::Tls;
use crate::remote::s3;

/// Each prefix is empty or ends in a slash.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Blob { container: Url, prefix: String, tls: Tls },
    Swift { container: String, prefix: String, ca: Option<PathBuf> },
    S3 { bucket: String, prefix: String, settings: s3::Settings },
    Directory(PathBuf),
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Blob { container, prefix, .. } => write!(f, "{container}/{prefix}"),
            Self::Swift { container, prefix, .. } => write!(f, "swift://{container}/{prefix}"),
            Self::S3 { bucket, prefix, .. } => write!(f, "s3://{bucket}/{prefix}"),
            Self::Directory(path) => path.display().fmt(f),
        }
    }
}
