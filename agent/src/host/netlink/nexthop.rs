//! Nexthop objects. With `nexthop_compat_mode=0`, a route gives only the id of its object.

use std::collections::BTreeMap;
use std::io;

use rtnetlink::packet_core::{NLM_F_DUMP, parse_ip, parse_u32};

use super::socket::{Socket, attributes};
use super::{Hop, Link};

// From linux/nexthop.h, which rtnetlink does not cover.
const RTM_GETNEXTHOP: u16 = 106;
const HEADER_LENGTH: usize = 8;
const NHA_ID: u16 = 1;
const NHA_GROUP: u16 = 2;
const NHA_OIF: u16 = 5;
const NHA_GATEWAY: u16 = 6;

#[derive(Default)]
pub struct Objects {
    hops: BTreeMap<u32, Hop>,
    groups: BTreeMap<u32, Vec<u32>>,
}

impl Objects {
    pub fn read() -> io::Result<Self> {
        let mut objects = Self::default();
        Socket::open()?
            .request(RTM_GETNEXTHOP, NLM_F_DUMP, &[0; HEADER_LENGTH], |payload| objects.add(payload))?;
        Ok(objects)
    }

    fn add(&mut self, payload: &[u8]) {
        let (mut id, mut hop, mut members) = (0, Hop::default(), Vec::new());
        attributes(payload, HEADER_LENGTH, |kind, value| match kind {
            NHA_ID => id = parse_u32(value).unwrap_or_default(),
            NHA_OIF => hop.link = Link(parse_u32(value).unwrap_or_default()),
            NHA_GATEWAY => hop.gateway = parse_ip(value).ok(),
            // Each member is an id, and four bytes about its weight.
            NHA_GROUP => members.extend(value.chunks_exact(8).flat_map(|member| parse_u32(&member[..4]))),
            _ => {}
        });
        if members.is_empty() {
            self.hops.insert(id, hop);
        } else {
            self.groups.insert(id, members);
        }
    }

    pub fn hops(&self, id: u32) -> Vec<Hop> {
        let members = self.groups.get(&id).map_or(std::slice::from_ref(&id), Vec::as_slice);
        members.iter().filter_map(|member| self.hops.get(member).copied()).collect()
    }
}
