name: app
description: A k3s cluster with an app on it
runtime: go
config:
  # A resource without the cluster's own provider would go to whatever cluster kubectl points at.
  pulumi:disable-default-providers:
    value: [kubernetes]
