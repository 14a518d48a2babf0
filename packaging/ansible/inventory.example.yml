---
control_plane:
  vars:
    hostkeel_repository_url: https://packages.example.com/hostkeel
    hostkeel_repository_key: "{{ inventory_dir }}/hostkeel.asc"
    hostkeel_notify:
      duty:
        format: pagerduty
        # Keep it in Ansible Vault.
        key: "{{ pagerduty_keys[hostkeel_labels.team] }}"
  children:
    prod_1:
      vars:
        hostkeel_cluster_name: prod-1
        hostkeel_labels: {team: core}
      hosts:
        cp[1:3].prod-1.example.com:
