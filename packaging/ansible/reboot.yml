---
# Reboots one node at a time, each when its cluster can spare it. It stops at the first node that does not come back.
# For a cluster that cannot spare any node, set hostkeel_allow_downtime.
- name: Reboot the control plane
  hosts: "{{ hostkeel_hosts | default('control_plane') }}"
  become: true
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Wait until this node may go down, and take the turn
      ansible.builtin.command:
        argv: >-
          {{ ['hostkeel', 'maintenance', 'begin', '--timeout', '15m']
             + (['--allow-downtime'] if hostkeel_allow_downtime | default(false) | bool else []) }}
      changed_when: true

    - name: Reboot
      ansible.builtin.reboot:
        reboot_timeout: 1200

    - name: Wait until the node is healthy
      ansible.builtin.command:
        argv: "{{ ['hostkeel', 'wait', '--timeout', '10m'] + hostkeel_check_subjects | default([]) }}"
      changed_when: false

    - name: Give the turn back
      ansible.builtin.command: hostkeel maintenance end
      changed_when: true
