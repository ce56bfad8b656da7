cloudProvider: aws
fullnameOverride: ""
autoscalingGroups: []
image: {repository: registry.k8s.io/autoscaling/cluster-autoscaler, tag: v1.35.0}
extraArgs: {}
extraEnv: {}
extraEnvSecrets: {}
extraVolumeSecrets: {}
