{{- $config := .Values.metricsConfig | default dict }}
{{- $data := dict }}
{{- if or ($config.namespaces).include ($config.namespaces).exclude }}
  {{- $_ := set $data "namespaces" (toJson $config.namespaces) }}
{{- end }}
{{- with $config.metricsRefreshInterval }}
  {{- $_ := set $data "metricsRefreshInterval" (toString .) }}
{{- end }}
{{- with $config.bucketBoundaries }}
  {{- $_ := set $data "bucketBoundaries" (join ", " .) }}
{{- end }}
{{- with $config.metricsExposure }}
  {{- $_ := set $data "metricsExposure" (toJson .) }}
{{- end }}
{{- if and (dig "create" true $config) $data -}}
apiVersion: v1
kind: ConfigMap
{{ include "lintel.metadata" (list . "-metrics") }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
