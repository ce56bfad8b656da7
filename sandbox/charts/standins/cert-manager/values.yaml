crds: {enabled: false, keep: true}
webhook: {tolerations: []}
