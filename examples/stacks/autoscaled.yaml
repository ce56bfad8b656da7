# yaml-language-server: $schema=../../stack.schema.json
# Two workers always, and up to ten more while pods are pending. The budget counts all twelve.
config:
  hk8s:cluster:
    location: fsn1
    budget: 300
    controlPlanes:
      cp: {serverType: cax11, count: 3}
    workers:
      base: {serverType: cax21, count: 2}
      burst: {serverType: cax21, autoscale: {min: 0, max: 10}}
  hk8s:network:
    allow: [203.0.113.0/24] # Write your own range.
  hk8s:ingress:
    provider: cilium
    loadBalancers:
      main: {type: lb11}
