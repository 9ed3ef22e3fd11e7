{{- $issuer := .Values.certificates.certManager.issuerRef }}
{{- if .Values.certificates.certManager.enabled }}
{{- if not $issuer }}
{{- $issuer = dict "name" (print .Release.Name "-ca") "kind" "Issuer" }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "lintel.metadata" (list . "-self-signed") }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "lintel.metadata" (list . "-ca") }}
spec:
  isCA: true
  commonName: {{ $issuer.name }}
  secretName: {{ $issuer.name }}
  duration: 87600h0m0s
  # cert-manager does not trust an old and a new CA together, so a renewal must keep the key.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ .Release.Name }}-self-signed, kind: Issuer}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "lintel.metadata" (list . "-ca") }}
spec:
  ca: {secretName: {{ $issuer.name }}}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "lintel.metadata" (list . "") }}
spec:
  secretName: {{ include "lintel.foreignSecret" . }}
  dnsNames: [{{ .Release.Name }}-svc.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA}
  issuerRef: {{- toYaml $issuer | nindent 4 }}
{{- end }}
