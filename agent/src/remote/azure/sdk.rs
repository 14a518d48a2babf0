//! Lets azure_identity word a request, which we then send ourselves.
//!
//! Given the reply, it would retry for minutes, misreport a refusal, refuse numeric times and accept an
//! expired token.

use std::sync::{Arc, Mutex};

use azure_core::cloud::CloudConfiguration;
use azure_core::credentials::TokenCredential;
use azure_core::error::ErrorKind;
use azure_core::http::{AsyncRawResponse, ClientOptions, HttpClient, Request, Transport};

use crate::host::lock;
use crate::remote::Error;

/// The request that a new credential makes for `scope`. An old one would answer from its cache.
pub async fn request<C: TokenCredential>(
    scope: &str,
    credential: impl FnOnce(ClientOptions) -> azure_core::Result<Arc<C>>,
) -> Result<Request, Error> {
    let recorder = Arc::new(Recorder::default());
    let options = ClientOptions {
        transport: Some(Transport::new(recorder.clone())),
        // With no cloud, it reads AZURE_AUTHORITY_HOST. The caller chooses the host anyway.
        cloud: Some(CloudConfiguration::AzurePublic.into()),
        ..Default::default()
    };
    let credential = credential(options).map_err(|error| Error::Failed(error.to_string()))?;
    let _ = credential.get_token(&[scope], None).await;
    lock(&recorder.0).take().ok_or_else(|| Error::Failed("azure_identity made no request".into()))
}

#[derive(Default)]
struct Recorder(Mutex<Option<Request>>);

/// The request may hold a secret.
impl std::fmt::Debug for Recorder {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Recorder")
    }
}

#[async_trait::async_trait]
impl HttpClient for Recorder {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        *lock(&self.0) = Some(request.clone());
        // The one kind of error that it does not retry.
        Err(ErrorKind::Other.into())
    }
}
