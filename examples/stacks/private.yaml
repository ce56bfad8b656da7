# yaml-language-server: $schema=../../stack.schema.json
# No node has a public address. A gateway is their way out, and your way in to the API.
config:
  hk8s:cluster:
    distribution: k3s
    location: nbg1
    controlPlanes:
      cp: {serverType: cpx22, count: 3, private: true}
    workers:
      web: {serverType: cpx32, count: 2, private: true}
  hk8s:network:
    allow: [203.0.113.0/24] # Write your own range.
    gateway: {serverType: cx23}
  hk8s:ingress:
    provider: traefik
    proxyProtocol: true
    loadBalancers:
      main: {type: lb11}
