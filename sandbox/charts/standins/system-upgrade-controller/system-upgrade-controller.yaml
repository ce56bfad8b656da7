apiVersion: v1
kind: Namespace
metadata:
  name: system-upgrade
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: system-upgrade, namespace: system-upgrade}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: system-upgrade-controller, namespace: system-upgrade}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: system-upgrade-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: system-upgrade-controller}
    spec:
      serviceAccountName: system-upgrade
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      containers:
        - {name: system-upgrade-controller, image: stand-in.invalid/system-upgrade-controller}
