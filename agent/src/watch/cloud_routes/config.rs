//! `[cloud_routes.NAME]`

use std::time::Duration;

use ipnet::IpNet;
use url::Url;

use crate::config::table::Table;
use crate::config::value::HttpUrl;
use crate::config::{Config, Error, Tls};
use crate::duration::MINUTE;
use crate::token::config::Issuer;

const PUBLIC_ARM: &str = "https://management.azure.com";

const TABLE_ID: &str = "/subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Network/routeTables/NAME";

#[derive(Clone, Debug, PartialEq)]
pub struct CloudRoutes {
    pub token: String,
    /// Nothing outside these prefixes is judged or deleted.
    pub within: Vec<IpNet>,
    pub place: Place,
    pub every: Duration,
    pub grace: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Azure(Box<RouteTable>),
    Neutron { router: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct RouteTable {
    pub subscription: String,
    pub group: String,
    pub name: String,
    pub arm_url: Url,
    pub tls: Tls,
}

pub fn parse(table: &Table, config: &Config) -> Result<CloudRoutes, Error> {
    table.allow(&["token", "within", "route_table", "arm_url", "ca", "router", "every", "grace"])?;
    let place = match (table.optional::<String>("route_table")?, table.optional("router")?) {
        (Some(id), None) => Place::Azure(route_table(table, &id)?.into()),
        (None, Some(id)) => router(table, id)?,
        _ => {
            return Err(
                table.error("route_table", "give either `route_table` for Azure or `router` for Neutron")
            );
        }
    };
    let token: String = table.required("token")?;
    match (&place, &config.token(&token).map_err(|why| table.error("token", why))?.issuer) {
        (Place::Azure(_), Issuer::Keystone(_)) => return Err(table.error("token", "must be an Azure token")),
        (Place::Neutron { .. }, Issuer::Azure(_)) => {
            return Err(table.error("token", "must be a Keystone token"));
        }
        _ => {}
    }
    let within: Vec<IpNet> = table.required("within")?;
    if within.is_empty() {
        return Err(table.error("within", "must hold a prefix"));
    }
    Ok(CloudRoutes {
        token,
        within,
        place,
        every: table.period("every", 5 * MINUTE)?,
        grace: table.or("grace", 10 * MINUTE)?,
    })
}

fn route_table(table: &Table, id: &str) -> Result<RouteTable, Error> {
    let steps: Vec<_> = id.trim_end_matches('/').split('/').collect();
    let fits = |(step, pattern): (&&str, &str)| match pattern {
        "ID" | "GROUP" | "NAME" => !["", ".", ".."].contains(step),
        _ => step.eq_ignore_ascii_case(pattern),
    };
    if steps.len() != TABLE_ID.split('/').count() || !steps.iter().zip(TABLE_ID.split('/')).all(fits) {
        return Err(table.error("route_table", format_args!("must be a whole resource id: {TABLE_ID}")));
    }
    let public = || Url::parse(PUBLIC_ARM).expect("the constant is a URL");
    Ok(RouteTable {
        subscription: steps[2].into(),
        group: steps[4].into(),
        name: steps[8].into(),
        arm_url: table.optional("arm_url")?.map_or_else(public, |HttpUrl(url)| url),
        tls: Tls::parse(table)?,
    })
}

fn router(table: &Table, router: String) -> Result<Place, Error> {
    if let Some(key) = table.keys().find(|key| ["arm_url", "ca"].contains(key)) {
        return Err(table.error(key, "applies only with `route_table`; Neutron's comes with the token"));
    }
    if !router.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err(table.error("router", "must be the router's id, which `openstack router list` shows"));
    }
    Ok(Place::Neutron { router })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_place_must_be_whole_and_suit_the_token() {
        let read = |keys: &str| {
            let token = "[token.arm]\nissuer = 'azure'\nresource = 'https://management.azure.com/'";
            let text = format!("{token}\n[cloud_routes.pods]\ntoken = 'arm'\nwithin = '10.0.0.0/8'\n{keys}");
            Config::parse("/c.toml".as_ref(), &text).map(drop).map_err(|error| error.to_string())
        };
        assert_eq!(read(&format!("route_table = '{}/'", TABLE_ID.to_lowercase())), Ok(()));
        for (keys, complaint) in [
            (String::new(), "give either"),
            (format!("route_table = '{TABLE_ID}'\nrouter = 'r'"), "give either"),
            (format!("route_table = '{TABLE_ID}/routes/r'"), "whole resource id"),
            (format!("route_table = '{}'", TABLE_ID.replace("NAME", "..")), "whole resource id"),
            ("router = '../ports'".into(), "the router's id"),
            ("router = 'r'\narm_url = 'https://arm'".into(), "applies only with"),
            ("router = 'r'".into(), "must be a Keystone token"),
        ] {
            assert!(read(&keys).unwrap_err().contains(complaint), "{keys}");
        }
    }
}
