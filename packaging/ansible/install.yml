---
- name: Install hostkeel
  hosts: "{{ hostkeel_hosts | default('control_plane') }}"
  become: true
  roles:
    - hostkeel
