//! Verifies one object of a store.

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::stream::Reader;
use crate::remote::objects::{Body, Location, Object, Store};
use crate::remote::openstack::swift;
use crate::remote::{self, quote};
use crate::token::CallError;
use crate::watch::backup::snapshot::{self, Contents};
use crate::watch::backup::source::Source;

/// One at a time, so that memory and traffic do not grow with the number of sections.
static VERIFY_LOCK: Semaphore = Semaphore::const_new(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    Whole(Contents),
    Corrupt(String),
    /// Reading it again would not help.
    Unsupported(String),
    /// The store keeps it offline.
    Archived,
    /// It did not all arrive. Reading it again may help.
    Unread(String),
}

impl From<Result<Contents, snapshot::Error>> for Finding {
    fn from(outcome: Result<Contents, snapshot::Error>) -> Self {
        match outcome {
            Ok(contents) => Self::Whole(contents),
            Err(snapshot::Error::Corrupt(why)) => Self::Corrupt(why),
            Err(snapshot::Error::Unsupported(why)) => Self::Unsupported(why),
            Err(snapshot::Error::Interrupted(why)) => Self::Unread(why),
        }
    }
}

impl Source {
    pub async fn verify(&self, object: &Object, reader: Reader) -> Finding {
        let _lock = VERIFY_LOCK.acquire().await;
        let finding = match self.call(async |store| store.open(&object.name, None).await).await {
            Ok(body) => read(body, object, reader).await,
            Err(CallError::Remote(error)) if error.status() == Some(404) && object.size == 0 => missing(),
            Err(CallError::Remote(error)) if is_archived(&error) => Finding::Archived,
            Err(error) => Finding::Unread(error.to_string()),
        };
        // Swift just breaks off where a segment is gone.
        if matches!((&finding, &self.location), (Finding::Unread(_), Location::Swift { .. }))
            && let Ok(Some(segment)) = self.missing_segment(&object.name).await
        {
            return Finding::Corrupt(format!("its segment {} is gone", quote(&segment, &[])));
        }
        finding
    }

    async fn missing_segment(&self, name: &str) -> Result<Option<String>, CallError> {
        self.call(async |store| match store {
            Store::Swift(container, prefix) => container.missing_segment(&[prefix, name].concat()).await,
            Store::Directory(_) | Store::Blob(..) | Store::S3(..) => Ok(None),
        })
        .await
    }
}

async fn read(body: Body, object: &Object, reader: Reader) -> Finding {
    let mut download = match body {
        Body::File(_) if object.size == 0 => return missing(),
        Body::File(path) => return reader.file(&path, true).await.into(),
        Body::Download(download) => download,
    };
    let stated = download.head.header("content-length").and_then(|length| length.parse().ok());
    // Not every Swift lists the whole size of a large object.
    let listed = Some(object.size).filter(|&size| size > 0 && !swift::is_large(&download.head));
    match (stated, listed) {
        // The object was replaced, or this is some proxy's own page.
        (Some(stated), Some(listed)) if stated != listed => {
            Finding::Unread(format!("the store offers {stated} bytes, and it has listed {listed}"))
        }
        _ => reader.download(&mut download, stated.or(listed)).await.into(),
    }
}

/// By the error codes of Azure Blob and of S3.
fn is_archived(error: &remote::Error) -> bool {
    let codes = ["BlobArchived", "BlobBeingRehydrated", "InvalidObjectState"];
    matches!(error, remote::Error::Status { detail, .. } if codes.iter().any(|code| detail.starts_with(code)))
}

fn missing() -> Finding {
    Finding::Corrupt("it is missing or empty".into())
}
