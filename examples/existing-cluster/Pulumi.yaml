name: existing-cluster
description: Cilium and an ingress controller on a cluster that exists
runtime: go
config:
  # A resource without the cluster's own provider would go to whatever cluster kubectl points at.
  pulumi:disable-default-providers:
    value: [kubernetes]
