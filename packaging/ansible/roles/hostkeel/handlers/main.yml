---
- name: Reload hostkeel
  ansible.builtin.systemd:
    name: hostkeel.service
    state: reloaded
