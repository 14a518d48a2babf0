//! Reads the first bytes of the newest backups, which is cheap enough to do for each one.

use super::judge::Content;
use super::snapshot::head::{self, Head};
use super::source::Source;
use super::tally::{MAX_CANDIDATES, Tally};
use crate::remote::objects::Object;

/// What is known already, so that no object is read twice.
#[derive(Default)]
pub struct Heads(Vec<(Object, Head)>);

impl Heads {
    /// Without `verify`. Text files that are newer than a real backup are notes, and leave the tally.
    pub async fn look(&mut self, source: &Source, tally: &mut Tally) -> Content {
        let mut texts = Vec::new();
        for (backup, data) in tally.first_bytes_to_read() {
            let head = self.read(source, &data).await;
            match head {
                Ok(Head::Text) => texts.push(backup),
                Ok(Head::Junk(why)) if texts.is_empty() => return Content::Junk { name: data.name, why },
                Err(why) if texts.is_empty() => return Content::Unread(why),
                Ok(Head::Database { .. } | Head::Other) => {
                    texts.iter().for_each(|text| tally.remove_note(text));
                    break;
                }
                Ok(Head::Junk(_)) | Err(_) => break,
            }
        }
        Content::Unchecked
    }

    pub async fn read(&mut self, source: &Source, object: &Object) -> Result<Head, String> {
        if let Some((_, head)) = self.0.iter().find(|(known, _)| known.is_same(object)) {
            return Ok(*head);
        }
        let bytes = source.call(async |store| store.first_bytes(object, head::LENGTH).await).await;
        let head = Head::of_file(&bytes.map_err(|error| error.to_string())?);
        self.0.truncate(2 * MAX_CANDIDATES);
        self.0.insert(0, (object.clone(), head));
        Ok(head)
    }
}
