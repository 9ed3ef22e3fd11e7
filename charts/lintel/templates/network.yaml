apiVersion: v1
kind: Service
{{ include "lintel.metadata" (list . "-svc") }}
spec:
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "lintel.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.service.port }}, targetPort: https, protocol: TCP, appProtocol: https}
---
apiVersion: v1
kind: Service
{{ include "lintel.metadata" (list . "-svc-metrics") }}
spec:
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "lintel.selector" . | nindent 4 }}
  ports:
    - {name: metrics-port, port: {{ .Values.service.metricsPort }}, targetPort: metrics, protocol: TCP}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "lintel.metadata" (list . "") }}
spec:
  podSelector:
    matchLabels: {{- include "lintel.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := dict "https" .Values.networkPolicy.webhookFrom "metrics" .Values.networkPolicy.metricsFrom }}
    - ports: [{port: {{ $port }}, protocol: TCP}]
      {{- with $peers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
