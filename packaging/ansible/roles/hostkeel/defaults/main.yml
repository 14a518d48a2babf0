---
# Where the output of packaging/repository is served. It has no default.
hostkeel_repository_url: ""
# The public key that signs it: a file on the machine that runs Ansible.
hostkeel_repository_key: hostkeel.asc
# A version such as 0.2.0-1. Without one, the newest is installed, and an installed one stays.
hostkeel_version: ""

# These two are in every page.
hostkeel_cluster_name: ""
hostkeel_labels: {}

# Who is paged, by name. Each has a `format` (json, alertmanager, pagerduty or teams), and a `url` or, for PagerDuty,
# a `key`. Both are secrets, and are written to files that only root can read.
hostkeel_notify: {}
# The URL of a dead man's switch.
hostkeel_heartbeat_url: ""

# Further keys and sections for the drop-in, as TOML text.
hostkeel_config: ""

# The run fails unless these subjects are healthy within this time. An empty list means all of them.
hostkeel_check_subjects: []
hostkeel_check_timeout: 2m
