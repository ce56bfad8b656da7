# yaml-language-server: $schema=../../stack.schema.json
# Survives the loss of a location: a control plane in each of three, workers and a load balancer in
# each of two, and an API address that moves by itself. Put both balancers' addresses in your DNS.
config:
  hk8s:cluster:
    location: fsn1
    api: {endpoint: floatingIP}
    deleteProtection: true
    controlPlanes:
      cp-fsn: {serverType: cpx22, count: 1}
      cp-nbg: {serverType: cpx22, count: 1, location: nbg1}
      cp-hel: {serverType: cpx22, count: 1, location: hel1}
    workers:
      web-fsn: {serverType: cpx32, count: 2}
      web-nbg: {serverType: cpx32, count: 2, location: nbg1}
  hk8s:network:
    allow: [203.0.113.0/24] # Write your own range.
  hk8s:ingress:
    provider: cilium
    proxyProtocol: true
    loadBalancers:
      fsn: {localTraffic: true}
      nbg: {localTraffic: true, location: nbg1}
  hk8s:addons:
    certManager: {enabled: true}
