replicas: 1
args: []
