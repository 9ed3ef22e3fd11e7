{{- $values := .Values }}
{{- $features := $values.features }}
{{- $configurations := $values.configurationPolicies }}
{{- /* With --reuse-values, a value that an earlier chart lacked is nil. Brackets pass that on without an error. */}}
{{- $tracing := ($values.admissionController).tracing | default dict }}
{{- $isMeteringSecure := (($values.admissionController).metering).secure | default false }}
{{- $probeScheme := ternary "HTTPS" "HTTP" $isMeteringSecure }}
{{- $registryClient := $features.registryClient | default dict }}
{{- $env := $values.extraEnv | default list }}
{{- $volumes := $values.extraVolumes }}
{{- $mounts := $values.extraVolumeMounts }}
{{- with $configurations.targetKubeconfigSecret }}
  {{- $volumes = append $volumes (dict "name" "target" "secret" (dict "secretName" .)) }}
  {{- $mounts = append $mounts (dict "name" "target" "mountPath" "/target" "readOnly" true) }}
{{- end }}
{{- with ($registryClient.caBundle).configMap }}
  {{- $item := dict "key" ($registryClient.caBundle.key | default "ca.crt") "path" "ca.crt" }}
  {{- $volumes = append $volumes (dict "name" "registry-ca" "configMap" (dict "name" . "items" (list $item))) }}
  {{- $mounts = append $mounts (dict "name" "registry-ca" "mountPath" "/registry-ca" "readOnly" true) }}
  {{- /* The folder keeps the public CAs for service calls, for which the file alone would replace them. */}}
  {{- $env = append $env (dict "name" "SSL_CERT_FILE" "value" "/registry-ca/ca.crt") }}
  {{- $env = append $env (dict "name" "SSL_CERT_DIR" "value" "/etc/ssl/certs") }}
{{- end }}
{{- if ($values.apiCallToken).audience }}
  {{- $token := dict "serviceAccountToken" (merge (dict "path" "token") $values.apiCallToken) }}
  {{- $volumes = append $volumes (dict "name" "api-call-token" "projected" (dict "sources" (list $token))) }}
  {{- $mounts = append $mounts (dict "name" "api-call-token" "mountPath" "/api-call" "readOnly" true) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "lintel.metadata" (list . (ternary "-admission-controller" "" $values.inKyvernosPlace)) }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    type: RollingUpdate
    {{- /* On the host's network a new Pod needs a node of its own, and there may be none to spare. */}}
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ ternary 1 0 $values.hostNetwork }}}
  selector:
    matchLabels: {{- include "lintel.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "lintel.labels" . | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "lintel.serviceAccount" . | quote }}
      enableServiceLinks: false
      {{- /* A review may take 30 seconds. */}}
      terminationGracePeriodSeconds: {{ add $values.shutdownDelaySeconds 35 }}
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- $settings := pick $values "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- $settings = merge $settings (dict "securityContext" $values.podSecurityContext "imagePullSecrets" $values.image.pullSecrets "volumes" $volumes) }}
      {{- range $field, $setting := $settings }}
      {{- with $setting }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not $values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "lintel.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: lintel
          image: {{ include "lintel.image" . }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args:
            - serve
            - --in-cluster
            - --release={{ .Release.Name }}
            - --namespace={{ .Release.Namespace }}
            - --listen={{ $values.listenAddress }}:{{ $values.ports.webhook }}
            - --metrics-listen={{ $values.listenAddress }}:{{ $values.ports.metrics }}
            - --service-port={{ $values.service.port }}
            - --shutdown-delay={{ $values.shutdownDelaySeconds }}
            - --workers={{ $values.workers }}
            {{- with dig "limits" "memory" "" ($values.resources | default dict) }}
            - --memory-limit={{ . }}
            {{- end }}
            - --log={{ $values.logLevel }}
            - --omit-events={{ join "," $features.omitEvents.eventTypes }}
            - --report-rate={{ $features.policyReports.writesPerSecond }}
            - --background-scan-interval={{ $features.backgroundScan.backgroundScanInterval }}
            {{- /* Unquoted, YAML reads off as false. */}}
            - --configuration-policy-admission={{ $configurations.admission | default "off" }}
            {{- range $configurations.namespaces }}
            - --configuration-policy-namespaces={{ . }}
            {{- end }}
            {{- range $configurations.templateFunctionDenylist }}
            - --template-function-denylist={{ . }}
            {{- end }}
            {{- if $configurations.targetKubeconfigSecret }}
            - --target-kubeconfig=/target/kubeconfig
            {{- end }}
            {{- if $features.policyExceptions.enabled }}
            - --exception-namespace={{ required "features.policyExceptions.namespace must name a namespace, or be *" $features.policyExceptions.namespace }}
            {{- end }}
            {{- with include "lintel.foreignSecret" . }}
            - --cert-secret={{ . }}
            {{- end }}
            {{- range $values.serviceCalls.allow }}
            - --allow-calls-to={{ . }}
            {{- end }}
            {{- range $values.serviceCalls.block }}
            - --block-calls-to={{ . }}
            {{- end }}
            {{- range $values.serviceCalls.httpAllowlist }}
            - {{ print "--http-allowlist=" . | quote }}
            {{- end }}
            {{- range $values.serviceCalls.httpBlocklist }}
            - {{ print "--http-blocklist=" . | quote }}
            {{- end }}
            {{- with $features.globalContext }}
            - --api-call-timeout={{ .apiCallTimeout }}
            {{- end }}
            {{- if ($values.apiCallToken).audience }}
            - --api-call-token=/api-call/token
            {{- end }}
            {{- with $values.existingImagePullSecrets }}
            - --image-pull-secrets={{ join "," . }}
            {{- end }}
            {{- with $registryClient.credentialHelpers }}
            - --registry-credential-helpers={{ join "," . }}
            {{- end }}
            {{- with $features.imageVerifyCache }}
            - --image-verify-cache-enabled={{ ne .enabled false }}
            - --image-verify-cache-max-size={{ int64 .maxSize }}
            - --image-verify-cache-ttl-duration={{ .ttl | default 0 }}
            {{- end }}
            {{- with $features.tuf }}
            {{- if and (not .enabled) (or .mirror .root .rootRaw) }}
            {{- fail "features.tuf names a repository, so set features.tuf.enabled too" }}
            {{- end }}
            {{- range $flag, $value := dict "tuf-mirror" .mirror "tuf-root" .root "tuf-root-raw" .rootRaw }}
            {{- with $value }}
            - {{ print "--" $flag "=" . | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- if $isMeteringSecure }}
            - --metrics-tls-secret={{ include "lintel.tlsSecret" . }}
            {{- end }}
            {{- if $tracing.enabled }}
            - --enable-tracing
            - {{ print "--tracing-address=" (required "admissionController.tracing.address must name the collector" $tracing.address) | quote }}
            - --tracing-port={{ $tracing.port | default 4317 }}
            {{- with $tracing.creds }}
            - --tracing-creds={{ . }}
            {{- end }}
            {{- end }}
            {{- range $flag, $isSet := dict
              "allow-insecure-registry" $registryClient.allowInsecure
              "allow-policy-calls" $values.serviceCalls.fromPolicies
              "confine-exceptions" $features.policyExceptions.confine
              "enable-tuf" ($features.tuf).enabled
              "exclude-bootstrap-resources" ($features.excludeBootstrapResources).enabled
              "force-failure-policy-ignore" $features.forceFailurePolicyIgnore.enabled
              "in-kyvernos-place" $values.inKyvernosPlace
              "filter-scan" (not $features.backgroundScan.skipResourceFilters)
              "no-admission-reports" (not $features.admissionReports.enabled)
              "no-background-scan" (not $features.backgroundScan.enabled)
              "no-reports" (not $features.policyReports.enabled)
              "no-ttl" (not $features.ttlController.enabled)
              "openreports" $values.openreports.enabled
              "protect-managed-resources" $features.protectManagedResources.enabled
              "shadow" $values.shadow
            }}
            {{- if $isSet }}
            - --{{ $flag }}
            {{- end }}
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with $env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ $values.ports.webhook }}, protocol: TCP}
            - {name: metrics, containerPort: {{ $values.ports.metrics }}, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics, scheme: {{ $probeScheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: {{ $probeScheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml $values.resources | nindent 12 }}
          securityContext: {{- toYaml $values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with $mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
{{- if $values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "lintel.metadata" (list . "") }}
spec:
  maxUnavailable: {{ $values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lintel.selector" . | nindent 6 }}
{{- end }}
