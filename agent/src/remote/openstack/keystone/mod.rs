//! Keystone v3: logging in, and checking a token.
