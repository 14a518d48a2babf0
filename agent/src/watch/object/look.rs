//! Lists the objects of a section. Their data is asked for only if keys are configured.

use std::collections::{BTreeMap, BTreeSet};

use super::config::{Namespaces, Object};
use super::found::{Found, Id};
use super::source::Sources;
use crate::remote::Error;
use crate::remote::kubernetes::meta::{Budget, NAMESPACES, Partial};
use crate::remote::kubernetes::{Api, object};

/// About 10,000 objects. The previous look is kept as well.
const MAX_KEPT_MIB: usize = 6;

#[derive(Default)]
pub struct Seen {
    pub found: BTreeMap<Id, Found>,
    /// With a glob, the name is that glob.
    pub missing: BTreeSet<Id>,
    /// How many objects were listed, whether they matched or not.
    pub listed: usize,
    /// That of the sources which the objects were compared with.
    fingerprint: Vec<u8>,
}

pub async fn look(api: &Api, config: &Object, sources: &Sources, previous: &Seen) -> Result<Seen, Error> {
    let mut budget = Budget::new("objects that match", MAX_KEPT_MIB);
    let (mut query, mut seen) =
        (config.kind.all(), Seen { fingerprint: sources.fingerprint(), ..Seen::default() });
    let namespaces = match &config.namespaces {
        Namespaces::One(namespace) => {
            query = query.in_namespace(namespace.as_str());
            Some([namespace.clone()].into())
        }
        Namespaces::Selected(selector) => Some(selected_namespaces(api, selector, &mut budget).await?),
        Namespaces::Any => None,
    };
    if let Some(name) = config.exact_name() {
        query = query.named(name);
    }
    // The server cannot match a glob, and the data of other objects is none of our business.
    let reads_data_later = !config.keys.is_empty() && config.exact_name().is_none();
    if config.keys.is_empty() || reads_data_later {
        query = query.metadata_only();
    }
    let each = |object: object::Object| {
        let id = Id { namespace: object.metadata.namespace.clone(), name: object.metadata.name.clone() };
        if config.name.matches(&id.name) && namespaces.as_ref().is_none_or(|all| all.contains(&id.namespace))
        {
            let found = Found::compare(config, sources, object);
            budget.spend(id.namespace.len() + id.name.len() + found.size())?;
            seen.found.insert(id, found);
        }
        Ok(())
    };
    seen.listed = api.list(&query, each).await? + namespaces.as_ref().map_or(0, BTreeSet::len);
    if reads_data_later {
        for (id, listed) in std::mem::take(&mut seen.found) {
            let is_same =
                |old: &&Found| old.version == listed.version && previous.fingerprint == seen.fingerprint;
            let found = match previous.found.get(&id).filter(is_same) {
                Some(old) => Some(old.clone()),
                None => read_one(api, config, sources, &id).await?,
            };
            budget.spend(found.as_ref().map_or(0, Found::size).saturating_sub(listed.size()))?;
            seen.found.extend(found.map(|found| (id, found)));
        }
    }
    let mut empty =
        namespaces.unwrap_or_else(|| seen.found.is_empty().then(String::new).into_iter().collect());
    for id in seen.found.keys() {
        empty.remove(&id.namespace);
    }
    seen.missing =
        empty.into_iter().map(|namespace| Id { namespace, name: config.name.to_string() }).collect();
    Ok(seen)
}

/// It lists by name, so that the right to list is the only one that a section needs.
pub async fn read_one(
    api: &Api,
    config: &Object,
    sources: &Sources,
    id: &Id,
) -> Result<Option<Found>, Error> {
    let query = config.kind.all().in_namespace(id.namespace.as_str()).named(&id.name);
    let query = if config.keys.is_empty() { query.metadata_only() } else { query };
    let mut found = None;
    let each = |object| {
        found = Some(Found::compare(config, sources, object));
        Ok(())
    };
    api.list(&query, each).await?;
    Ok(found)
}

async fn selected_namespaces(
    api: &Api,
    selector: &str,
    budget: &mut Budget,
) -> Result<BTreeSet<String>, Error> {
    let mut names = BTreeSet::new();
    let each = |Partial { metadata }| {
        // One that is being deleted loses its objects, and takes no new ones.
        if metadata.deletion_timestamp.is_none() {
            budget.spend(128 + metadata.name.len())?;
            names.insert(metadata.name);
        }
        Ok(())
    };
    api.list(&NAMESPACES.all().with_labels(selector).metadata_only(), each).await?;
    Ok(names)
}
