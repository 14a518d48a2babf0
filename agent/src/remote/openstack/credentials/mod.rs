//! Credential files, of every format, read into one value.
