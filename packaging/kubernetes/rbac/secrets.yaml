# For [object.*] with `kind = "Secret"`, beside objects.yaml, and to find an owner that is a Secret.
#
# Kubernetes has no right to read only metadata, so this user can read every Secret. For one name, add `resourceNames`.
# For one namespace, bind the role with a RoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostkeel-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostkeel-secrets
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostkeel-secrets}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: hostkeel}
