deployment: {replicas: 1}
autoscaling: {enabled: false, minReplicas: 1}
podDisruptionBudget: {enabled: false}
providers: {kubernetesGateway: {enabled: false}}
ports:
  web: {proxyProtocol: {trustedIPs: []}, forwardedHeaders: {trustedIPs: []}}
  websecure: {proxyProtocol: {trustedIPs: []}, forwardedHeaders: {trustedIPs: []}}
service: {annotations: {}, spec: {type: LoadBalancer}}
