---
- name: Check the variables
  ansible.builtin.assert:
    quiet: true
    that:
      - hostkeel_repository_url is match('^\\S+$')
      - ansible_facts.pkg_mgr in ['apt', 'dnf', 'dnf5']
      - hostkeel_notify | reject('match', '^[A-Za-z0-9][A-Za-z0-9_-]*$') | list == []
    fail_msg: >-
      The role needs hostkeel_repository_url, and a host with apt or dnf. The names in hostkeel_notify
      may have letters, digits, _ and -.

- name: Install the package
  ansible.builtin.include_tasks:
    file: "{{ 'apt' if ansible_facts.pkg_mgr == 'apt' else 'dnf' }}.yml"

- name: Write the config
  ansible.builtin.import_tasks: config.yml

- name: Start the agent
  ansible.builtin.systemd:
    name: hostkeel.service
    enabled: true
    state: started

- name: Reload the agent if its config has changed
  ansible.builtin.meta: flush_handlers

- name: Check that the node is healthy
  ansible.builtin.command:
    argv: "{{ ['hostkeel', 'wait', '--timeout', hostkeel_check_timeout] + hostkeel_check_subjects }}"
  changed_when: false
