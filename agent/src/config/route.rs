//! `[route.NAME]`

use super::table::Table;
use super::{Config, Error};

#[derive(Clone, Debug, PartialEq)]
pub struct Route {}

pub(super) fn parse(table: &Table, _: &Config) -> Result<Route, Error> {
    Err(table.error("", "this kind of section is not built yet"))
}
