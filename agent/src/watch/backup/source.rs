//! A section's store, with the token for it.

use std::rc::Rc;

use glob::Pattern;

use super::config::Backup;
use super::tally::Tally;
use crate::host::clock::Uptime;
use crate::remote;
use crate::remote::objects::{Location, Store};
use crate::token::{CallError, Handle, Token};
use crate::watch::Context;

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

    /// `verified` names an object to look out for, however old it is.
    pub async fn list(&self, pattern: Option<&Pattern>, verified: Option<&str>) -> Result<Tally, CallError> {
        self.call(async |store| Tally::of(store, pattern, verified).await).await
    }

    /// Calls the store, with the live token if it needs one.
    pub async fn call<T>(
        &self,
        call: impl AsyncFn(&Store) -> Result<T, remote::Error>,
    ) -> Result<T, CallError> {
        let mut has_died = false;
        let mut call = async |token: Option<&Token>| {
            let result = call(&Store::new(&self.location, token.map(Token::access)).await?).await;
            has_died = token.is_some_and(|token| !token.is_live(Uptime::now()));
            result
        };
        let result = match &self.handle {
            Some(handle) => handle.call(async |token| call(Some(token)).await).await,
            None => call(None).await.map_err(CallError::from),
        };
        match result {
            // Such a refusal says nothing of the rights that a live token has.
            Err(CallError::Remote(error)) if error.is_refusal() && has_died => {
                Err(remote::Error::Failed(format!("the token ran out during the call ({error})")).into())
            }
            result => result,
        }
    }
}
