# For [object.*] with `kind = "ConfigMap"`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostkeel-objects
rules:
  # Put your objects' names here. A glob needs the rule without `resourceNames`.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [ca-bundle]
    verbs: [list]
  # Only for `namespace_selector`.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  # To tell when the garbage collector has deleted an object.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostkeel-objects
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostkeel-objects}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: hostkeel}
