//! Verifies one object of a store.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::stream::Reader;
use crate::remote::objects::{Body, Location, Object, Store};
use crate::remote::openstack::swift;
use crate::remote::{self, quote};
use crate::token::{CallError, Handle};
use crate::watch::Context;
use crate::watch::backup::config::Backup;
use crate::watch::backup::snapshot::{self, Contents};
use crate::watch::backup::with_token;

/// One at a time, so that memory and traffic do not grow with the number of sections.
static VERIFY_LOCK: Semaphore = Semaphore::const_new(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    Whole(Contents),
    Corrupt(String),
    /// Reading it again would not help.
    Unsupported(String),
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

#[derive(Clone)]
pub struct Source {
    pub location: Location,
    handle: Option<Rc<Handle>>,
}

impl Source {
    pub fn new(config: &Backup, context: &Context) -> Self {
        let handle = config.token.as_ref().map(|name| Rc::new(context.tokens.handle(name)));
        Self { location: config.location.clone(), handle }
    }

    pub async fn verify(&self, object: &Object, reader: Reader) -> Finding {
        let _lock = VERIFY_LOCK.acquire().await;
        let finding = match self.call(async |store| store.open(&object.name).await).await {
            Ok(body) => read(body, object, reader).await,
            Err(CallError::Remote(error)) if error.status() == Some(404) && object.size == 0 => missing(),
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

    pub async fn call<T>(
        &self,
        call: impl AsyncFn(&Store) -> Result<T, remote::Error>,
    ) -> Result<T, CallError> {
        with_token(&self.location, self.handle.as_deref(), call).await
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

fn missing() -> Finding {
    Finding::Corrupt("it is missing or empty".into())
}
