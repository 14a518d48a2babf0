"""Logs in to each named cloud with openstacksdk, and prints the Swift endpoints that it picks."""

import json
import sys

from openstack.config import OpenStackConfig

config = OpenStackConfig(
    config_files=["clouds.yaml"],
    secure_files=["secure.yaml"],
    vendor_files=["clouds-public.yaml"],
    load_envvars=False,
)
endpoints = {}
for name in sys.argv[1:]:
    cloud = config.get_one(name)
    endpoints[name] = cloud.get_endpoint_from_catalog("object-store")
print(json.dumps(endpoints))
