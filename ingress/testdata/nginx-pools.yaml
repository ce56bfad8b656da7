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
        annotations: {}
        enabled: true
        nodePorts:
          http: 30002
          https: 30003
        type: NodePort
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: ingress-nginx
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
  version: 4.15.1
