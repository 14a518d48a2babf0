//! A section's route table or router, with the token for it.

use super::judge::Survey;
use super::listing::Route;
use super::{azure, neutron};
use crate::health::Fault;
use crate::text::shell_word;
use crate::token::{CallError, Handle};
use crate::watch::cloud_routes::config::{CloudRoutes, Place};
use crate::watch::pod_network::PodNetwork;
use crate::watch::{Context, kubernetes};

pub struct Table {
    pub(super) config: CloudRoutes,
    pub(super) handle: Handle,
}

impl Table {
    pub fn new(config: CloudRoutes, context: &Context) -> Self {
        Self { handle: context.tokens.handle(&config.token), config }
    }

    /// Every route, judged with no grace.
    pub async fn survey(&self) -> Result<Survey, CallError> {
        let listing = self.handle.call(async |token| match &self.config.place {
            Place::Azure(table) => azure::look(table, token).await,
            Place::Neutron { router } => neutron::look(router, token).await,
        });
        let listing = listing.await?;
        let nodes = match &self.config.nodes {
            Some(cluster) => {
                Some(PodNetwork::read(cluster).await.map_err(|error| kubernetes::check_failed(&error)))
            }
            None => None,
        };
        Ok(Survey::new(&self.config.within, listing, nodes))
    }

    pub async fn routes(&self) -> Result<Vec<Route>, CallError> {
        let routes = self.handle.call(async |token| match &self.config.place {
            Place::Azure(table) => azure::routes(table, token).await,
            Place::Neutron { router } => neutron::routes(router, token).await,
        });
        routes.await
    }

    pub async fn delete(&self, route: &Route) -> Result<(), CallError> {
        let deletion = self.handle.call(async |token| match &self.config.place {
            Place::Azure(table) => azure::delete(table, token, route).await,
            Place::Neutron { router } => neutron::delete(router, token, route).await,
        });
        deletion.await
    }

    /// The shell command that creates `route` again.
    pub fn undo(&self, route: &Route) -> String {
        let words = match &self.config.place {
            Place::Azure(table) => azure::undo(table, route),
            Place::Neutron { router } => neutron::undo(router, route),
        };
        words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
    }

    pub fn check_failed(&self, error: &CallError) -> Fault {
        let status = match error {
            CallError::Remote(error) => error.status(),
            CallError::NoToken(_) => None,
        };
        error.check_failed(match (&self.config.place, status) {
            (Place::Azure(table), _) if table.arm_url.is_none() => "Set the token's `resource` to Resource Manager, such as https://management.azure.com/; on Azure Stack, set `arm_url`",
            (Place::Azure(_), Some(401)) => "The token's `resource` must be the management audience, such as https://management.azure.com/",
            (Place::Azure(_), Some(403)) => azure::RIGHTS,
            (Place::Neutron { .. }, Some(401 | 403 | 404)) => neutron::RIGHTS,
            (Place::Azure(_), Some(404)) => "Check `route_table`; if the message names another resource, that was just deleted, and this passes",
            (_, Some(429)) => "The cloud is throttling this identity; if that lasts, raise `every`",
            _ => "No route is judged until the cloud gives a whole listing; try `hostkeel routes list`",
        })
    }
}
