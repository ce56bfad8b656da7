{{- $v := .Values }}
{{- include "workload" (dict "name" "cert-manager" "tolerations" $v.tolerations) }}
{{- include "workload" (dict "name" "cert-manager-webhook" "tolerations" $v.webhook.tolerations) }}
{{- if $v.crds.enabled }}
{{- $keep := ternary (dict "helm.sh/resource-policy" "keep") dict $v.crds.keep }}
{{- range $kind, $scope := dict "ClusterIssuer" "Cluster" "Issuer" "Namespaced" "Certificate" "Namespaced" }}
{{- include "crd" (dict "group" "cert-manager.io" "kind" $kind "scope" $scope "annotations" $keep) }}
{{- end }}
{{- end }}
