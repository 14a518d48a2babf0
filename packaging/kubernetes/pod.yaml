# A pod that reads a token as a non-root user. On the host:
#
#   [token.storage]
#   issuer = "azure"
#   resource = "https://storage.azure.com/"
#   group = "10011"
apiVersion: v1
kind: Pod
metadata:
  name: token-reader
  namespace: kube-system
spec:
  nodeSelector:
    node-role.kubernetes.io/control-plane: ""
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65534
    runAsGroup: 65534
    # A hostPath volume gets no fsGroup, so the pod joins the token's group.
    supplementalGroups: [10011]
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: reader
      image: busybox:1.37
      # Open the file for each use: it is replaced by rename.
      command: [sh, -c, "while :; do wc -c /var/run/token/token; sleep 60; done"]
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: token, mountPath: /var/run/token, readOnly: true}
  volumes:
    - name: token
      hostPath:
        # The directory, never a file in it or a subPath: those would keep the first token for ever.
        path: /run/hostkeel/tokens/storage
        type: DirectoryOrCreate
