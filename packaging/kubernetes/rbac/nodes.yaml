# For `nodes = true`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostkeel-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostkeel-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostkeel-nodes}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: hostkeel}
