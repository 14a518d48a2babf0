---
- name: Trust the repository's key
  ansible.builtin.copy:
    src: "{{ hostkeel_repository_key }}"
    dest: /usr/share/keyrings/hostkeel.asc
    mode: "0644"

- name: Add the repository
  ansible.builtin.copy:
    content: "deb [signed-by=/usr/share/keyrings/hostkeel.asc] {{ hostkeel_repository_url }}/apt stable main\n"
    dest: /etc/apt/sources.list.d/hostkeel.list
    mode: "0644"

- name: Read the package lists
  ansible.builtin.apt:
    update_cache: true
  changed_when: false

- name: Install hostkeel
  ansible.builtin.apt:
    name: "hostkeel{{ '=' ~ hostkeel_version if hostkeel_version else '' }}"
    allow_downgrade: true
    lock_timeout: 600
