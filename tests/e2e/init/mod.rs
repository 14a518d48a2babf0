//! `hostkeel init`, and the example configs.

mod examples;
mod kops;
mod kubeadm;
mod printed;
mod rke2;
mod trees;
mod write;
