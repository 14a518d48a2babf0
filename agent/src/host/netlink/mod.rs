//! The kernel's routes, links and neighbours.
