name: two-clusters
description: Clusters in different Hetzner projects
runtime: go
config:
  # A resource without its own cluster's provider would go to some other project or cluster.
  pulumi:disable-default-providers:
    value: [hcloud, kubernetes]
