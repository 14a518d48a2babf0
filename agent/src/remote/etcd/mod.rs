//! etcd, through its JSON gateway.
