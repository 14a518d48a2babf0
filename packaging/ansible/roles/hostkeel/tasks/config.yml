---
# A slip must not replace a secret that works.
- name: Check that each URL is one, and that no key is empty
  ansible.builtin.assert:
    quiet: true
    that: hostkeel_secrets[item] is match('^\\S+$' if item.endswith('.key') else '^https?://\\S+$')
    fail_msg: "The secret for {{ item }} is empty, has a space, or is no URL."
  loop: "{{ hostkeel_secrets | list }}"

- name: Make the directory for secrets
  ansible.builtin.file:
    path: /etc/hostkeel/ansible
    state: directory
    mode: "0700"

- name: Write the secrets of the receivers and the heartbeat
  ansible.builtin.copy:
    content: "{{ item.value }}\n"
    dest: "/etc/hostkeel/ansible/{{ item.key }}"
    mode: "0600"
  loop: "{{ hostkeel_secrets | dict2items }}"
  no_log: true
  notify: Reload hostkeel

# A broken drop-in would keep the agent from starting at the next boot. So it is validated with the rest of the
# config, in a directory of links, before it takes the place of the old one.
- name: Write the drop-in
  ansible.builtin.template:
    src: drop-in.toml.j2
    dest: /etc/hostkeel/conf.d/50-ansible.toml
    mode: "0600"
    validate: >-
      sh -ec 'dir=$(mktemp -d -p /run); trap "rm -r $dir" EXIT; cp -as /etc/hostkeel/. "$dir";
      ln -sf "$1" "$dir/conf.d/50-ansible.toml"; hostkeel --config "$dir/hostkeel.toml" validate' sh %s
  notify: Reload hostkeel

- name: Find the secrets that the role has written
  ansible.builtin.find:
    paths: /etc/hostkeel/ansible
  register: hostkeel_secret_files

- name: Delete the secrets that are no longer used
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ hostkeel_secret_files.files | map(attribute='path') | list }}"
  when: item | basename not in hostkeel_secrets
