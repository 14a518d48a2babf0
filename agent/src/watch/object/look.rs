//! Lists the objects of a section. Their data is asked for only if keys or a type are configured.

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
    /// The files that the objects were compared with.
    pub sources: Sources,
    /// The previous look had none of these objects.
    pub are_all_new: bool,
    /// The section asks for repairs, and nothing holds them back.
    pub may_write: bool,
}

impl Seen {
    /// The objects that are missing or wrong.
    pub fn faulty(&self) -> impl Iterator<Item = &Id> {
        self.missing.iter().chain(self.found.keys().filter(|id| self.is_faulty(id)))
    }

    pub fn right(&self) -> impl Iterator<Item = &Id> {
        self.found.keys().filter(|id| !self.is_faulty(id))
    }

    pub fn is_faulty(&self, id: &Id) -> bool {
        self.found.get(id).map_or_else(|| self.missing.contains(id), |found| !found.flaws.is_empty())
    }
}

pub async fn look(api: &Api, config: &Object, sources: Sources, previous: &Seen) -> Result<Seen, Error> {
    let mut budget = Budget::new("objects that match", MAX_KEPT_MIB);
    let mut query = config.kind.all();
    let mut seen = Seen::default();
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
    let reads_data_later = config.needs_data() && config.exact_name().is_none();
    if !config.needs_data() || reads_data_later {
        query = query.metadata_only();
    }
    let each = |object: object::Object| {
        let id = Id { namespace: object.metadata.namespace.clone(), name: object.metadata.name.clone() };
        if config.name.matches(&id.name) && namespaces.as_ref().is_none_or(|all| all.contains(&id.namespace))
        {
            let found = Found::compare(config, &sources, object);
            budget.spend(id.namespace.len() + id.name.len() + found.size())?;
            seen.found.insert(id, found);
        }
        Ok(())
    };
    seen.listed = api.list(&query, each).await? + namespaces.as_ref().map_or(0, BTreeSet::len);
    if reads_data_later {
        let has_same_sources = previous.sources.fingerprint() == sources.fingerprint();
        for (id, listed) in std::mem::take(&mut seen.found) {
            let is_same = |old: &&Found| old.version == listed.version && has_same_sources;
            let found = match previous.found.get(&id).filter(is_same) {
                Some(old) => Some(old.clone()),
                None => read_one(api, config, &sources, &id).await?,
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
    let is_new = |id| !previous.found.contains_key(id) && !previous.missing.contains(id);
    let are_all_new = seen.found.keys().chain(&seen.missing).all(is_new);
    Ok(Seen { sources, are_all_new, ..seen })
}

/// It lists by name, so that the right to list is the only one that a section needs.
pub async fn read_one(
    api: &Api,
    config: &Object,
    sources: &Sources,
    id: &Id,
) -> Result<Option<Found>, Error> {
    let query = config.kind.all().in_namespace(id.namespace.as_str()).named(&id.name);
    let query = if config.needs_data() { query } else { query.metadata_only() };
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
