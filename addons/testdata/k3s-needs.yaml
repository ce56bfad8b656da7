apiServerArgs:
  event-ttl: 2h
  oidc-client-id: kube
  oidc-groups-claim: groups
  oidc-groups-prefix: 'oidc:'
  oidc-issuer-url: https://id.example/realm
  oidc-username-claim: sub
  oidc-username-prefix: 'oidc:'
kubeletArgs:
  max-pods: "200"
osUpdates: true
patchUpgrades: true
registries:
  docker.io:
    mirrors:
    - https://mirror.example
    password: password
    username: me
snapshots:
  retention: 28
  schedule: 0 */6 * * *
  secretName: etcd-backup
storage:
  pools:
  - disk
  volumes:
    disk: 100
tailscaleAuthKey: tskey
