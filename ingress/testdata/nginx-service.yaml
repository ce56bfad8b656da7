ingress-ingress-nginx:
  chart: ingress-nginx
  namespace: ingress-nginx
  repositoryOpts:
    repo: https://kubernetes.github.io/ingress-nginx
  skipAwait: false
  values:
    controller:
      admissionWebhooks:
        enabled: true
      config:
        proxy-real-ip-cidr: 10.0.64.0/19,10.0.1.0/24
        ssl-redirect: "true"
        use-proxy-protocol: "true"
      ingressClassResource:
        default: true
      replicaCount: 2
      resources:
        requests:
          cpu: 100m
          memory: 128Mi
      service:
        annotations:
          load-balancer.hetzner.cloud/algorithm-type: round_robin
          load-balancer.hetzner.cloud/disable-private-ingress: "true"
          load-balancer.hetzner.cloud/disable-public-network: "false"
          load-balancer.hetzner.cloud/health-check-interval: 5s
          load-balancer.hetzner.cloud/health-check-retries: "3"
          load-balancer.hetzner.cloud/health-check-timeout: 3s
          load-balancer.hetzner.cloud/ipv6-disabled: "false"
          load-balancer.hetzner.cloud/location: fsn1
          load-balancer.hetzner.cloud/name: shop-ingress-nginx
          load-balancer.hetzner.cloud/private-subnet-ip-range: 10.0.1.0/24
          load-balancer.hetzner.cloud/type: lb11
          load-balancer.hetzner.cloud/use-private-ip: "true"
          load-balancer.hetzner.cloud/uses-proxyprotocol: "true"
        enabled: true
        nodePorts:
          http: 30002
          https: 30003
        type: LoadBalancer
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: ingress-nginx
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
  version: 4.15.1
