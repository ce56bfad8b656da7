{{- $args := list }}
{{- range $key, $value := .Values.configuration }}
{{- $args = append $args (printf "--%s=%s" (kebabcase $key) (join "," $value)) }}
{{- end }}
{{- include "workload" (dict "kind" "DaemonSet" "name" "kured" "privileged" true "args" $args "tolerations" .Values.tolerations) }}
