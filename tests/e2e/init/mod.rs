//! What the agent finds on a node, `hostkeel init`, and the example configs.

mod examples;
mod found;
mod kops;
mod kubeadm;
mod printed;
mod rke2;
mod trees;
mod write;
