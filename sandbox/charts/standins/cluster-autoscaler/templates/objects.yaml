{{- $v := .Values }}
{{- $args := list (printf "--cloud-provider=%s" $v.cloudProvider) }}
{{- range $v.autoscalingGroups }}{{ $args = append $args (printf "--nodes=%v:%v:%s:%s:%s" .minSize .maxSize .instanceType .region .name) }}{{ end }}
{{- range $flag, $value := $v.extraArgs }}{{ $args = append $args (printf "--%s=%v" $flag $value) }}{{ end }}
{{- $env := list }}
{{- range $name, $value := $v.extraEnv }}{{ $env = append $env (dict "name" $name "value" (toString $value)) }}{{ end }}
{{- range $name, $ref := $v.extraEnvSecrets }}{{ $env = append $env (dict "name" $name "valueFrom" (dict "secretKeyRef" $ref)) }}{{ end }}
{{- $volumes := list }}
{{- $mounts := list }}
{{- range $name, $secret := $v.extraVolumeSecrets }}
{{- $volumes = append $volumes (dict "name" $name "secret" (dict "secretName" $secret.name)) }}
{{- $mounts = append $mounts (dict "name" $name "mountPath" $secret.mountPath "readOnly" true) }}
{{- end }}
{{- if $v.autoscalingGroups }}
{{- include "workload" (dict "name" ($v.fullnameOverride | default "cluster-autoscaler-hetzner-cluster-autoscaler")
  "image" (printf "%s:%s" $v.image.repository $v.image.tag) "args" $args "env" $env "volumes" $volumes "mounts" $mounts
  "tolerations" $v.tolerations "affinity" $v.affinity "annotations" $v.podAnnotations) }}
{{- end }}
