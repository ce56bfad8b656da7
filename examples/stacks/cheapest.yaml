# yaml-language-server: $schema=../../stack.schema.json
# One node that runs everything, and no load balancer. It is down while it upgrades.
config:
  hk8s:cluster:
    location: fsn1
    controlPlanes:
      cp: {serverType: cx23, count: 1}
  hk8s:network:
    allow: [auto]
