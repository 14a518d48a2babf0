//! Finds owners that are in another namespace. A reference does not say where its owner is, so that is looked up.

use std::collections::BTreeMap;

use super::found::Id;
use super::look::Seen;
use crate::remote::Error;
use crate::remote::kubernetes::meta::Partial;
use crate::remote::kubernetes::object::Owner;
use crate::remote::kubernetes::{Api, Resource};

/// The others wait for the next look.
const MAX_LOOKUPS: usize = 200;

#[derive(Clone)]
enum Place {
    /// Its kind has no namespaces, or it no longer exists.
    NoNamespace,
    In(String),
    /// The agent may look only in the dependent's namespace, and it is not there.
    NotIn(String),
}

#[derive(Default)]
pub struct Owners {
    /// By uid. An object never moves, so each is looked up once.
    places: BTreeMap<String, Place>,
    /// Why some owners could not be looked up at the last look.
    pub unchecked: Option<String>,
}

/// The kinds that one look has met, by API version and kind. An `Err` is a kind that cannot be listed.
type Kinds = BTreeMap<(String, String), Result<Option<String>, Error>>;

impl Owners {
    pub async fn look_up(&mut self, api: &Api, seen: &Seen) {
        let (mut known, mut kinds, mut lookups) = (std::mem::take(&mut self.places), Kinds::new(), 0);
        self.unchecked = None;
        for (id, owner) in
            seen.found.iter().flat_map(|(id, found)| found.owners.iter().map(move |owner| (id, owner)))
        {
            self.places.extend(known.remove_entry(&owner.uid));
            if self.places.contains_key(&owner.uid) {
                continue;
            }
            let kind = (owner.api_version.clone(), owner.kind.clone());
            // A kind that cannot be listed costs no further request.
            lookups += usize::from(kinds.get(&kind).is_none_or(Result::is_ok));
            if lookups > MAX_LOOKUPS {
                self.unchecked.get_or_insert("the rest are looked up at the next check".into());
                continue;
            }
            let plural = match kinds.remove(&kind) {
                Some(plural) => plural,
                None => api.namespaced_plural(&owner.api_version, &owner.kind).await,
            };
            let place = match &plural {
                Ok(Some(plural)) => find(api, owner, plural, &id.namespace).await,
                Ok(None) => Ok(Place::NoNamespace),
                Err(error) => Err(error.clone()),
            };
            kinds.insert(kind, place.clone().and(plural));
            match place {
                Ok(place) => drop(self.places.insert(owner.uid.clone(), place)),
                Err(error) => self.unchecked = Some(error.to_string()),
            }
        }
    }

    /// Names an owner of the object that Kubernetes does not allow.
    pub fn invalid(&self, id: &Id, owners: &[Owner]) -> Option<String> {
        owners.iter().find_map(|Owner { kind, name, uid, .. }| match self.places.get(uid)? {
            Place::In(namespace) if *namespace != id.namespace => {
                Some(format!("its owner, the {kind} {namespace}/{name}, is in another namespace"))
            }
            Place::NotIn(namespace) if *namespace == id.namespace => {
                Some(format!("its owner, the {kind} {name}, is in another namespace or is gone"))
            }
            Place::NoNamespace | Place::In(_) | Place::NotIn(_) => None,
        })
    }
}

async fn find(api: &Api, owner: &Owner, plural: &str, near: &str) -> Result<Place, Error> {
    let search = async |namespace: Option<&str>| {
        let query = Resource { api_version: &owner.api_version, plural }.all().in_namespace(namespace);
        let mut place = None;
        let each = |Partial { metadata }| {
            if metadata.uid == owner.uid {
                place = Some(Place::In(metadata.namespace));
            }
            Ok(())
        };
        api.list(&query.named(&owner.name).metadata_only(), each).await?;
        Ok::<_, Error>(place)
    };
    // This is the usual case, and much cheaper for the server.
    if let Some(place) = search(Some(near)).await? {
        return Ok(place);
    }
    match search(None).await {
        Err(error) if error.status() == Some(403) => Ok(Place::NotIn(near.into())),
        found => Ok(found?.unwrap_or(Place::NoNamespace)),
    }
}
