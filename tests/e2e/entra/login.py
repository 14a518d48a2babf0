"""Logs in with Microsoft's client, once with each kind of credential, and prints the tokens."""

import sys
from pathlib import Path

from azure.identity import (
    CertificateCredential,
    ClientSecretCredential,
    WorkloadIdentityCredential,
)

authority, tenant, client = sys.argv[1:]
common = {
    "tenant_id": tenant,
    "client_id": client,
    "authority": authority,
    "disable_instance_discovery": True,
}
for credential in [
    ClientSecretCredential(client_secret=Path("secret").read_text().strip(), **common),
    CertificateCredential(certificate_path="both.pem", **common),
    CertificateCredential(certificate_path="new.pfx", password="pass", **common),
    WorkloadIdentityCredential(token_file_path="federated", **common),
]:
    print(credential.get_token("https://storage.azure.com/.default").token)
