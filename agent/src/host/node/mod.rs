//! What the files of a Kubernetes node say about it.
