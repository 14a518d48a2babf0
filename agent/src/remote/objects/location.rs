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
            Self::Swift { container, prefix, .. } => {
                write!(f, "swift://{}", without_secrets(&format!("{container}/{prefix}")))
            }
            Self::S3 { bucket, prefix, .. } => write!(f, "s3://{bucket}/{}", without_query(prefix)),
            Self::Directory(path) => path.display().fmt(f),
        }
    }
}

/// `path` follows a scheme whose names are plain text, so a user or a query that was pasted in is taken for a name.
pub fn without_secrets(path: &str) -> &str {
    let path = without_query(path);
    let has_password =
        |(user, _): &(&str, &str)| user.split('/').next().is_some_and(|user| user.contains(':'));
    path.rsplit_once('@').filter(has_password).map_or(path, |(_, rest)| rest)
}

fn without_query(path: &str) -> &str {
    path.split_once('?').filter(|(_, query)| query.contains('=')).map_or(path, |(path, _)| path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_or_a_query_among_the_names_is_not_shown() {
        for (path, shown) in [("u:hu/sh@c/p/?sig=hush/", "c/p/"), ("team@prod/why?/", "team@prod/why?/")] {
            assert_eq!(without_secrets(path), shown);
        }
    }
}
