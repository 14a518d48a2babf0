//! Restarts a program, one host at a time.
