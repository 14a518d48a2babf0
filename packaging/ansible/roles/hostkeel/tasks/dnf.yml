---
- name: Trust the repository's key
  ansible.builtin.copy:
    src: "{{ hostkeel_repository_key }}"
    dest: /etc/pki/rpm-gpg/RPM-GPG-KEY-hostkeel
    mode: "0644"

- name: Add the repository
  ansible.builtin.yum_repository:
    name: hostkeel
    description: hostkeel
    baseurl: "{{ hostkeel_repository_url }}/rpm"
    gpgcheck: true
    repo_gpgcheck: true
    gpgkey: file:///etc/pki/rpm-gpg/RPM-GPG-KEY-hostkeel

- name: Install hostkeel
  ansible.builtin.dnf:
    name: "hostkeel{{ '-' ~ hostkeel_version if hostkeel_version else '' }}"
    allow_downgrade: true
    update_cache: true
