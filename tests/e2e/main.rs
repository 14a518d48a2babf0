//! End-to-end tests of the built binary. They need root and real services: run them with `tests/run`.

mod backups;
mod certs;
mod cloud_routes;
mod consumers;
mod control_plane;
mod daemon;
mod entra;
mod etcd;
mod files;
mod host;
mod init;
mod keystone;
mod kubernetes;
mod mounts;
mod next_start;
mod packages;
mod programs;
mod reach;
mod released;
mod routes;
mod services;
mod tokens;
mod watched_programs;
