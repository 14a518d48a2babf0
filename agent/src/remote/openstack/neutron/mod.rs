//! Neutron: a router's routes, and the addresses in use.
