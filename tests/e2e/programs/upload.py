"""Writes the blobs named on standard input, with one credential and one client for them all."""

import sys

from azure.identity import ManagedIdentityCredential
from azure.storage.blob import ContainerClient

container = ContainerClient.from_container_url(sys.argv[1], ManagedIdentityCredential())
for line in sys.stdin:
    container.upload_blob(line.strip(), "from python")
    print("written", flush=True)
