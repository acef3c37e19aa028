{{- define "airlock.name" -}}
{{ ternary .Release.Name (printf "%s-airlock" .Release.Name) (contains "airlock" .Release.Name) | trunc 36 | trimSuffix "-" }}
{{- end }}

{{- define "airlock.labels" -}}
app.kubernetes.io/name: airlock
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "airlock.nodeLabels" -}}
{{ include "airlock.labels" . }}
app.kubernetes.io/component: node
{{- end }}

{{- define "airlock.image" -}}
{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository }}
{{- if .Values.image.digest -}}
image: {{ printf "%s@%s" $repository .Values.image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Named after the image, so that no pod starts under another version's profile. */}}
{{- define "airlock.seccompFile" -}}
{{ include "airlock.image" . | sha256sum | trunc 12 }}.json
{{- end }}

{{/* Takes a list of the root and a pool's name. `merge` would take false and 0 for unset. */}}
{{- define "airlock.pool" -}}
{{- $values := (first .).Values }}
{{- $pool := deepCopy $values.poolDefaults }}
{{- range $key, $value := get $values.pools (last .) }}
{{- $_ := set $pool $key $value }}
{{- end }}
{{- toYaml $pool }}
{{- end }}

{{/* What a pool's pods and its seccomp installer have in common. Takes the root and a pool. */}}
{{- define "airlock.pod" -}}
automountServiceAccountToken: false
{{- /* Kubernetes would set AIRLOCK_* variables for a Service of that name. */}}
enableServiceLinks: false
imagePullSecrets: {{ toJson (first .).Values.image.pullSecrets }}
nodeSelector: {{ toJson (last .).nodeSelector }}
tolerations: {{ toJson (last .).tolerations }}
{{- end }}

{{/* What a node and the commands before it have in common. Takes the root and a pool. */}}
{{- define "airlock.container" -}}
{{- $root := first . }}
{{- $pool := last . }}
{{- $values := $root.Values }}
{{- include "airlock.image" $root }}
env:
  - name: AIRLOCK_DATABASE
    valueFrom: {secretKeyRef: {{ toJson $values.secrets.database }}}
  - name: AIRLOCK_BLOBS
    valueFrom: {secretKeyRef: {{ toJson $values.secrets.blobs }}}
  - {name: AIRLOCK_MASTER_KEY_FILE, value: /etc/airlock/master/key}
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  {{- range $key, $value := $values.settings }}
  {{- /* Helm reads numbers as floats, which it would print as 1e+06. */}}
  {{- $text := ternary (toJson $value) (join "," $value) (kindIs "float64" $value) }}
  {{- if kindIs "bool" $value }}{{ $text = ternary "on" "off" $value }}{{ end }}
  - {name: AIRLOCK_{{ upper $key }}, value: {{ quote $text }}}
  {{- end }}
  {{- range $values.env }}
  - {{ toJson . }}
  {{- end }}
resources:
  requests: {cpu: {{ quote $pool.cpu }}, memory: {{ quote $pool.memory }}}
  limits: {{ merge (dict "memory" $pool.memory) $pool.devices | toJson }}
securityContext:
  readOnlyRootFilesystem: true
  {{- if $pool.privileged }}
  privileged: true
  {{- else }}
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  procMount: Unmasked
  appArmorProfile: {type: Unconfined}
  seccompProfile: {type: Localhost, localhostProfile: airlock/{{ include "airlock.seccompFile" $root }}}
  {{- end }}
volumeMounts:
  - {name: state, mountPath: /var/lib/airlock}
  - {name: tmp, mountPath: /tmp}
  - {name: master, mountPath: /etc/airlock/master, readOnly: true}
  {{- if $values.secrets.tls }}
  - {name: tls, mountPath: /etc/airlock/tls, readOnly: true}
  {{- end }}
  {{- range $values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
