# For `repair = true`, beside objects.yaml. For a Secret, write `secrets` in place of `configmaps`.
# For one namespace, bind the role with a RoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostkeel-repair
rules:
  # Put your objects' names here.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [ca-bundle]
    verbs: [patch]
  # RBAC cannot limit this right by name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostkeel-repair
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostkeel-repair}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: hostkeel}
