---
argument_specs:
  main:
    short_description: Installs and configures hostkeel. defaults/main.yml describes the variables.
    options:
      hostkeel_repository_url: {type: str}
      hostkeel_repository_key: {type: path}
      hostkeel_version: {type: str}
      hostkeel_cluster_name: {type: str}
      hostkeel_labels: {type: dict}
      hostkeel_config: {type: str}
      hostkeel_check_subjects: {type: list, elements: str}
      hostkeel_check_timeout: {type: str}
