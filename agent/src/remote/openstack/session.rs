//! An osauth session over a token that we hold.
