# For `report = true`. Prefer the kubelet's kubeconfig, which needs none of this and reaches only its own Node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostkeel-report
rules:
  # Put your control-plane Nodes' names here, and below.
  - apiGroups: [""]
    resources: [nodes]
    resourceNames: [cp1, cp2, cp3]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes/status]
    resourceNames: [cp1, cp2, cp3]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostkeel-report
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostkeel-report}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: hostkeel}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostkeel-report
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostkeel-report
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostkeel-report}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: hostkeel}
