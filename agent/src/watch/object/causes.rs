//! Why a missing object vanished, and what it was like.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::config::Object;
use super::found::{Id, Shape};
use super::look::Seen;
use super::owners::Owners;
use crate::remote::kubernetes::Api;
use crate::remote::kubernetes::meta::EVENTS;
use crate::remote::kubernetes::object::Event;
use crate::remote::quote;

const COLLECTED: &str = "the garbage collector deleted it, since";

/// The Event may come a moment after the deletion. Listing Events is costly for the server, so it is not repeated for long.
const MAX_EVENT_SEARCHES: u8 = 3;

#[derive(Default)]
struct Record {
    cause: Option<String>,
    /// The uid and the creation time of the object as it was last seen.
    last_seen: Option<(String, Option<Timestamp>)>,
    shape: Option<Box<Shape>>,
    searches: u8,
}

/// One record for each object that is missing.
#[derive(Default)]
pub struct Causes(BTreeMap<Id, Record>);

impl Causes {
    /// `owners` must still be those of the `previous` look.
    pub fn note(&mut self, config: &Object, previous: &Seen, owners: &Owners, seen: &Seen) {
        let mut old = std::mem::take(&mut self.0);
        self.0 = seen.missing.iter().map(|id| (id.clone(), old.remove(id).unwrap_or_default())).collect();
        for (id, found) in previous.found.iter().filter(|(id, _)| !seen.found.contains_key(id)) {
            let cause = owners.invalid(id, &found.owners).map(|why| format!("{COLLECTED} {why}"));
            match (self.record_of(config, &id.namespace), cause) {
                (Some(record), cause) => {
                    let last_seen = Some((found.uid.clone(), found.created));
                    *record = Record { cause, last_seen, shape: found.shape.clone(), searches: 0 };
                }
                (None, Some(cause)) => tracing::warn!("the {} {id} is gone: {cause}", config.kind),
                (None, None) => {}
            }
        }
    }

    /// The collector is usually quicker than the agent's next look, but it leaves an Event.
    pub async fn search_events(&mut self, api: &Api, config: &Object) {
        let mut is_needed = false;
        for record in self
            .0
            .values_mut()
            .filter(|record| record.cause.is_none() && record.searches < MAX_EVENT_SEARCHES)
        {
            record.searches += 1;
            is_needed = true;
        }
        if !is_needed {
            return;
        }
        let query = EVENTS
            .all()
            .in_namespace(config.namespaces.only())
            .with_field("reason", "OwnerRefInvalidNamespace");
        let each = |event| {
            self.add_event(config, event);
            Ok(())
        };
        // The object is missing whether or not the cause is found.
        if let Err(error) =
            api.list(&query.with_field("involvedObject.kind", &config.kind.to_string()), each).await
        {
            tracing::debug!("cannot look for the garbage collector's Events: {error}");
        }
    }

    fn add_event(&mut self, config: &Object, Event { metadata, involved_object: object, message }: Event) {
        let Some(record) =
            self.record_of(config, &object.namespace).filter(|_| config.name.matches(&object.name))
        else {
            return;
        };
        // An Event lasts an hour, and may be about an earlier object of the same name.
        let is_current =
            |(uid, created): &(String, _)| *uid == object.uid || metadata.creation_timestamp > *created;
        if record.last_seen.as_ref().is_none_or(is_current) {
            let event = quote(&message, &[]);
            record.cause.get_or_insert(format!(
                "{COLLECTED} its owner is in another namespace (OwnerRefInvalidNamespace: {event})"
            ));
        }
    }

    fn record_of(&mut self, config: &Object, namespace: &str) -> Option<&mut Record> {
        let id = |namespace: &str| Id { namespace: namespace.into(), name: config.name.to_string() };
        let key = [id(namespace), id("")].into_iter().find(|id| self.0.contains_key(id))?;
        self.0.get_mut(&key)
    }

    pub fn last_shape(&self, id: &Id) -> Option<&Shape> {
        self.0.get(id)?.shape.as_deref()
    }

    pub fn of(&self, id: &Id) -> Option<&str> {
        self.0.get(id)?.cause.as_deref()
    }
}
