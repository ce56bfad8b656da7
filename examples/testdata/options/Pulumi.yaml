name: options
description: Resource options and late Inputs on every component
runtime: go
config:
  # A resource without the cluster's own provider would go to whatever cluster kubectl points at.
  pulumi:disable-default-providers:
    value: [kubernetes]
