{{- range list "ServiceMonitor" "PodMonitor" "PrometheusRule" }}
{{- include "crd" (dict "group" "monitoring.coreos.com" "kind" .) }}
{{- end }}
