{{- $v := .Values }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: longhorn-default-setting
data:
  default-setting.yaml: |
    {{- range $key, $value := $v.defaultSettings }}
    {{ kebabcase $key }}: {{ toJson $value }}
    {{- end }}
{{- include "workload" (dict "kind" "DaemonSet" "name" "longhorn-manager" "privileged" true "tolerations" $v.global.tolerations) }}
{{- include "workload" (dict "name" "longhorn-driver-deployer" "tolerations" $v.global.tolerations) }}
---
# The real chart leaves it to Longhorn's manager to make this class.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: longhorn
  annotations: {storageclass.kubernetes.io/is-default-class: {{ $v.persistence.defaultClass | quote }}}
provisioner: driver.longhorn.io
