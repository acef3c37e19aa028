{{- range $name, $_ := .Values.pools }}
{{- $pool := include "airlock.pool" (list $ $name) | fromYaml }}
{{- if and $.Values.seccomp.install (not $pool.privileged) }}
---
# The kubelet takes a seccomp profile only from a file on its own machine.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "airlock.name" $ }}-{{ $name }}-seccomp
  labels: {{- include "airlock.labels" $ | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "airlock.labels" $ | nindent 6 }}
      app.kubernetes.io/component: seccomp
      airlock/pool: {{ quote $name }}
  template:
    metadata:
      labels: {{- include "airlock.labels" $ | nindent 8 }}
        app.kubernetes.io/component: seccomp
        airlock/pool: {{ quote $name }}
    spec:
      {{- include "airlock.pod" (list $ $pool) | nindent 6 }}
      securityContext: {runAsUser: 0, runAsGroup: 0, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        - name: install
          {{- include "airlock.image" $ | nindent 10 }}
          command: [sh, -ec, 'airlock doctor --seccomp > "$0.$1" && mv "$0.$1" "$0"']
          args: [/profiles/{{ include "airlock.seccompFile" $ }}, {{ quote $name }}]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources: &small
            requests: {cpu: 1m, memory: 8Mi}
            limits: {memory: 32Mi}
          volumeMounts: [{name: profiles, mountPath: /profiles}]
      containers:
        - name: idle
          {{- include "airlock.image" $ | nindent 10 }}
          command: [airlock-reaper, --, sleep, infinity]
          securityContext:
            runAsUser: 1000
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources: *small
      volumes:
        - name: profiles
          hostPath:
            path: {{ printf "%s/seccomp/airlock" $.Values.seccomp.kubeletFolder | quote }}
            type: DirectoryOrCreate
{{- end }}
{{- end }}
