//! Azurite, which stands in for Azure Blob Storage.
