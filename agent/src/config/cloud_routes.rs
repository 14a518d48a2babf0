//! `[cloud_routes.NAME]`

use super::table::Table;
use super::{Config, Error};

#[derive(Clone, Debug, PartialEq)]
pub struct CloudRoutes {}

pub(super) fn parse(table: &Table, _: &Config) -> Result<CloudRoutes, Error> {
    Err(table.error("", "this kind of section is not built yet"))
}
