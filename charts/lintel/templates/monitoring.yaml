{{- $job := printf "%s-svc-metrics" .Release.Name }}
{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "lintel.metadata" (list . "" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "lintel.selector" . | nindent 6 }}
  endpoints:
    - port: metrics-port
      interval: {{ .Values.serviceMonitor.interval }}
      {{- if ((.Values.admissionController).metering).secure }}
      scheme: https
      tlsConfig:
        serverName: {{ .Release.Name }}-svc.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: {{ include "lintel.tlsSecret" . | quote }}, key: ca.crt}
      {{- end }}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "lintel.metadata" (list . "" .Values.alerts.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "JOB" $job | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
{{- $panels := list }}
{{- range $index, $panel := .Files.Get "files/panels.yaml" | replace "JOB" $job | fromYamlArray }}
{{- $panels = append $panels (dict
  "id" (add1 $index) "type" "timeseries" "title" $panel.title
  "datasource" (dict "type" "prometheus" "uid" "${datasource}")
  "gridPos" (dict "w" 8 "h" 8 "x" (mul (mod $index 3) 8) "y" (mul (div $index 3) 8))
  "fieldConfig" (dict "defaults" (dict "unit" $panel.unit))
  "targets" (list (dict "refId" "A" "expr" $panel.query "legendFormat" "__auto"))
) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "lintel.metadata" (list . "-dashboard" .Values.dashboard.labels) }}
data:
  {{ .Release.Name }}.json: |-
    {{- dict
      "title" (print "lintel: " .Release.Name) "schemaVersion" 39 "panels" $panels
      "time" (dict "from" "now-6h" "to" "now")
      "templating" (dict "list" (list (dict "name" "datasource" "type" "datasource" "query" "prometheus")))
      | toPrettyJson | nindent 4 }}
{{- end }}
