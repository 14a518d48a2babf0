//! An Azure route table.

mod addresses;

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::listing::{Listing, Route};
use crate::duration::{SECOND, human};
use crate::remote::Error;
use crate::remote::azure::arm::Arm;
use crate::remote::azure::arm::resource::{self, Resource};
use crate::token::Token;
use crate::watch::cloud_routes::config::RouteTable;

pub const RIGHTS: &str = "Give the identity Microsoft.Network/routeTables/read, \
    Microsoft.Network/routeTables/routes/read, Microsoft.Network/virtualNetworks/subnets/read, \
    Microsoft.Network/networkInterfaces/read, Microsoft.Network/loadBalancers/read, \
    Microsoft.Compute/virtualMachineScaleSets/read and Microsoft.Compute/virtualMachineScaleSets/networkInterfaces/read \
    (Reader has them all); pruning needs Microsoft.Network/routeTables/routes/delete too";

pub const NO_ADDRESS: &str =
    "there is no `arm_url`, and the token's `resource` is not a known Resource Manager";

const DELETION_TIMEOUT: Duration = Duration::from_secs(180);

pub async fn look(table: &RouteTable, token: &Token) -> Result<Listing, Error> {
    let arm = connect(table, token).await?;
    let mut listing = Listing::new(list(&arm, table).await?);
    let attached = arm.get::<Resource<resource::RouteTable>>(&id(table)).await?.properties.subnets;
    if let Some(subnets) = attached.filter(|subnets| !subnets.is_empty()) {
        addresses::read(&arm, &group(table), subnets, &mut listing).await?;
    }
    Ok(listing)
}

pub async fn routes(table: &RouteTable, token: &Token) -> Result<Vec<Route>, Error> {
    list(&connect(table, token).await?, table).await
}

/// Returns once the route is gone.
pub async fn delete(table: &RouteTable, token: &Token, route: &Route) -> Result<(), Error> {
    let arm = connect(table, token).await?;
    let path = format!("{}/routes/{}", id(table), route.name.as_deref().unwrap_or_default());
    // Reading the route needs no further rights, as polling the operation would.
    let read = async || match arm.get::<Resource<resource::Route>>(&path).await {
        Err(error) if error.status() == Some(404) => Ok(None),
        found => found
            .map(|found| Some((found.etag.clone(), Route { name: route.name.clone(), ..route_of(found) }))),
    };
    // A node of the same name may just have taken the route over, and If-Match may not hold here.
    let mut pause = match read().await? {
        None => return Ok(()),
        Some((etag, now)) if now == *route => arm.delete(&path, etag.as_deref()).await?,
        Some((_, now)) => return Err(Error::Failed(format!("it has just become {now}"))),
    };
    let deadline = Instant::now() + DELETION_TIMEOUT;
    while Instant::now() < deadline {
        sleep(pause.unwrap_or(SECOND).clamp(SECOND, DELETION_TIMEOUT)).await;
        match read().await {
            Ok(Some((_, now))) if now == *route => {}
            Ok(_) => return Ok(()),
            Err(error) if error.is_refusal() => return Err(error),
            // The deletion goes on, whether or not we can look at it.
            Err(error) => pause = error.retry_after().or(pause),
        }
    }
    Err(Error::Failed(format!(
        "Azure accepted the deletion, but has not shown it finished in {}",
        human(DELETION_TIMEOUT)
    )))
}

pub fn undo(table: &RouteTable, route: &Route) -> Vec<String> {
    let options = [
        ["--subscription", &table.subscription],
        ["--resource-group", &table.group],
        ["--route-table-name", &table.name],
        ["--name", route.name.as_deref().unwrap_or_default()],
        ["--address-prefix", &route.prefix],
        ["--next-hop-type", "VirtualAppliance"],
        ["--next-hop-ip-address", &route.next_hop],
    ];
    "az network route-table route create"
        .split(' ')
        .chain(options.into_iter().flatten())
        .map(Into::into)
        .collect()
}

async fn connect(table: &RouteTable, token: &Token) -> Result<Arm, Error> {
    let url = table.arm_url.as_ref().ok_or_else(|| Error::Failed(NO_ADDRESS.into()))?;
    Arm::new(url, &table.tls, &token.secret).await
}

async fn list(arm: &Arm, table: &RouteTable) -> Result<Vec<Route>, Error> {
    let mut routes = Vec::new();
    arm.list(&format!("{}/routes", id(table)), |route| route_of(route).add_to(&mut routes)).await?;
    Ok(routes)
}

fn route_of(Resource { name, properties, .. }: Resource<resource::Route>) -> Route {
    let other_type =
        Some(properties.next_hop_type).filter(|kind| !kind.eq_ignore_ascii_case("VirtualAppliance"));
    Route {
        prefix: properties.address_prefix.unwrap_or_default(),
        next_hop: other_type.or(properties.next_hop_ip_address).unwrap_or_default(),
        name: Some(name),
    }
}

fn group(table: &RouteTable) -> String {
    format!("/subscriptions/{}/resourceGroups/{}", table.subscription, table.group)
}

fn id(table: &RouteTable) -> String {
    format!("{}/providers/Microsoft.Network/routeTables/{}", group(table), table.name)
}
