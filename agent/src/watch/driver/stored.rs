//! What a watcher remembers across a restart. The driver loads it before a look, and saves it after one.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Driver;
use crate::host::store::Store;

pub trait Value: Clone + Default + PartialEq + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Default + PartialEq + Serialize + DeserializeOwned + 'static> Value for T {}

/// One file of state. Where the file is absent, the value is the default. `hostkeel check` never writes it.
#[derive(Clone)]
pub struct Stored<T>(Rc<Slot<T>>);

struct Slot<T> {
    store: Store,
    name: String,
    lasts_one_boot: bool,
    value: RefCell<Result<T, Rc<io::Error>>>,
    /// What the file held when it was last read or written.
    in_file: RefCell<Option<T>>,
    /// A command such as `accept` may have changed the file.
    is_expired: Cell<bool>,
}

impl Driver {
    /// The file `state_dir/NAME.json`.
    pub(in crate::watch) fn stored<T: Value>(&mut self, name: impl Into<String>) -> Stored<T> {
        self.register(name.into(), false)
    }

    /// The same, but a reboot forgets it.
    pub(in crate::watch) fn stored_for_boot<T: Value>(&mut self, name: impl Into<String>) -> Stored<T> {
        self.register(name.into(), true)
    }

    fn register<T: Value>(&mut self, name: String, lasts_one_boot: bool) -> Stored<T> {
        let slot = Rc::new(Slot {
            store: self.store.clone(),
            name,
            lasts_one_boot,
            value: RefCell::new(Err(Rc::new(io::Error::other("the state is not loaded yet")))),
            in_file: RefCell::default(),
            is_expired: Cell::new(true),
        });
        self.stored.push(slot.clone());
        Stored(slot)
    }
}

impl<T: Value> Stored<T> {
    /// Fails while the disk hangs, or the file is damaged (`InvalidData`). The driver tries again before each look.
    pub fn get(&self) -> Result<T, Rc<io::Error>> {
        self.0.value.borrow().clone()
    }

    /// This also replaces a file that could not be read.
    pub fn set(&self, value: T) {
        *self.0.value.borrow_mut() = Ok(value);
    }

    /// For `act`, when the value must be safe before the next step.
    pub async fn save_now(&self, value: T) -> io::Result<()> {
        self.0.store.save(&self.0.name, &value).await?;
        self.0.agree_on(value);
        Ok(())
    }
}

impl<T: Value> Slot<T> {
    async fn read(&self) -> io::Result<T> {
        if self.lasts_one_boot {
            return Ok(self.store.load_for_boot(&self.name).unwrap_or_default());
        }
        Ok(self.store.load(&self.name).await?.unwrap_or_default())
    }

    fn agree_on(&self, value: T) {
        self.in_file.replace(Some(value.clone()));
        *self.value.borrow_mut() = Ok(value);
    }

    /// Takes the file's value if a command has changed it, and says whether it has.
    fn adopt(&self, read: T) -> bool {
        let is_changed = self.in_file.borrow().as_ref().is_some_and(|known| *known != read);
        if is_changed || self.value.borrow().is_err() {
            self.agree_on(read);
        }
        is_changed
    }
}

/// A [`Stored`] of any type, as the driver sees it.
pub(super) trait Entry {
    fn expire(&self);
    fn load(&self) -> LocalBoxFuture<'_, ()>;
    fn save_if_changed(&self) -> LocalBoxFuture<'_, ()>;
}

impl<T: Value> Entry for Slot<T> {
    fn expire(&self) {
        self.is_expired.set(true);
    }

    fn load(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            if !self.is_expired.take() && self.value.borrow().is_ok() {
                return;
            }
            match self.read().await {
                Ok(read) => drop(self.adopt(read)),
                Err(error) if self.value.borrow().is_err() => *self.value.borrow_mut() = Err(Rc::new(error)),
                // What is in memory is still the best that is known.
                Err(_) => {}
            }
        })
    }

    fn save_if_changed(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {
            let value = self.value.borrow().clone();
            let Some(value) = value.ok().filter(|value| Some(value) != self.in_file.borrow().as_ref()) else {
                return;
            };
            if self.lasts_one_boot {
                self.store.save_for_boot(&self.name, &value);
            } else if self.read().await.is_ok_and(|read| self.adopt(read)) {
                return;
            } else if let Err(error) = self.store.save_soon(&self.name, &value).await {
                return tracing::warn!("cannot store {}.json: {error}", self.name);
            }
            self.in_file.replace(Some(value));
        })
    }
}
