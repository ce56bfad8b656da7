{{- $v := .Values }}
apiVersion: talos.dev/v1alpha1
kind: ServiceAccount
metadata:
  name: {{ .Chart.Name }}-talos-secrets
spec:
  roles: ["os:reader"]
{{- include "workload" (dict "kind" (ternary "DaemonSet" "Deployment" $v.daemonSet.enabled) "name" .Chart.Name "hostNetwork" $v.daemonSet.enabled
  "args" (list (printf "--controllers=%s" (join "," $v.enabledControllers))) "nodeSelector" $v.nodeSelector "tolerations" $v.tolerations) }}
