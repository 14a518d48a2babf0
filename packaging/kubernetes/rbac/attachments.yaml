# For [attachments.*].
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostkeel-attachments
rules:
  - apiGroups: [""]
    resources: [nodes, persistentvolumes]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostkeel-attachments
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostkeel-attachments}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: hostkeel}
