//! Other programs' processes.
