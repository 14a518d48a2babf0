//! `[etcd.NAME]`

use super::table::Table;
use super::{Config, Error};

#[derive(Clone, Debug, PartialEq)]
pub struct Etcd {}

pub(super) fn parse(table: &Table, _: &Config) -> Result<Etcd, Error> {
    Err(table.error("", "this kind of section is not built yet"))
}
