//! `[token.NAME]` as a kind of section. Its work is in [`crate::token`].

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::{Config, Context, Driver, Kind, Mode, Section};
use crate::config::BadKey;
use crate::token::config::{Keys, Token};
use crate::{remote, token};

impl Kind for Token {
    const NAME: &'static str = "token";
    type Keys = Keys;

    fn from_keys(keys: Keys, config: &Config) -> Result<Self, BadKey> {
        Self::new(keys, config)
    }
}

impl Section for Token {
    fn start(&self, context: Rc<Context>, driver: Driver) -> LocalBoxFuture<'static, ()> {
        let (config, reporter) = (self.clone(), driver.reporter);
        Box::pin(async move {
            let Context { mode, runtime_dir, store, changes, tokens, clock_steps, .. } = &*context;
            let (publishes, clock_steps) = (*mode == Mode::Run, clock_steps.subscribe());
            token::Task { config, reporter, publishes, runtime_dir, store, changes, tokens, clock_steps }
                .run()
                .await
        })
    }

    fn validate(&self) -> Result<Vec<String>, remote::Error> {
        token::validate(&self.issuer)
    }
}
