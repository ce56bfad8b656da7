controller:
  replicaCount: 1
  autoscaling: {enabled: false, minReplicas: 1}
  config: {}
  ingressClassResource: {default: false}
  service: {type: LoadBalancer, annotations: {}, nodePorts: {http: "", https: ""}}
