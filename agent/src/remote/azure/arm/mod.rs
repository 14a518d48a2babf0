//! Azure Resource Manager: route tables, and the addresses in use.
