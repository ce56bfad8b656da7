name: hk8s
description: Talos and k3s clusters on Hetzner Cloud
runtime: go
config:
  # A resource without the cluster's own provider would go to whatever cluster kubectl points at.
  pulumi:disable-default-providers:
    value: [kubernetes]
