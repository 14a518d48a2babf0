---
# The name and the content of each file in /etc/hostkeel/ansible.
hostkeel_secrets: >-
  {%- set files = {'heartbeat': hostkeel_heartbeat_url} if hostkeel_heartbeat_url else {} -%}
  {%- for name, receiver in hostkeel_notify.items() -%}
  {%- for secret in ['url', 'key'] if secret in receiver -%}
  {%- set _ = files.update({name ~ '.' ~ secret: receiver[secret]}) -%}
  {%- endfor -%}
  {%- endfor -%}
  {{ files }}
