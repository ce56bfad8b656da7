configuration: {}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
