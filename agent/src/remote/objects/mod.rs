//! Lists the objects of a backup store.
