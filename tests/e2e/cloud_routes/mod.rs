//! cloud_routes
