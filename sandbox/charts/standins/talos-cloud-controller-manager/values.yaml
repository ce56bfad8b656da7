enabledControllers: [cloud-node, node-csr-approval]
daemonSet: {enabled: false}
nodeSelector: {node-role.kubernetes.io/control-plane: ""}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
