{{- range $name, $_ := .Values.pools }}
{{- $pool := include "airlock.pool" (list $ $name) | fromYaml }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty $.Values.secrets.tls) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "airlock.name" $ }}-{{ $name }}
  labels: {{- include "airlock.labels" $ | nindent 4 }}
spec:
  replicas: {{ int $pool.replicas }}
  serviceName: {{ include "airlock.name" $ }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "airlock.nodeLabels" $ | nindent 6 }}
      airlock/pool: {{ quote $name }}
  template:
    metadata:
      labels: {{- include "airlock.nodeLabels" $ | nindent 8 }}
        airlock/pool: {{ quote $name }}
      annotations: {{ toJson $pool.annotations }}
    spec:
      {{- include "airlock.pod" (list $ $pool) | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $.Values.drainSeconds 45 }}
      {{- if $pool.privileged }}
      securityContext: {runAsUser: 0, runAsGroup: 0}
      {{- else }}
      hostUsers: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Or every start would change the modes of templates' files.
        fsGroupChangePolicy: OnRootMismatch
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "airlock.nodeLabels" $ | nindent 14 }}
      initContainers:
        {{- range $number, $arguments := concat $pool.prepare $.Values.prepare }}
        - name: prepare-{{ $number }}
          args: {{ toJson $arguments }}
          {{- include "airlock.container" (list $ $pool) | nindent 10 }}
        {{- end }}
      containers:
        - name: airlock
          args:
            - serve
            - --listen=0.0.0.0:8080
            - --node-listen=$(POD_IP):8081
            - --node-name=$(POD_NAME)
            - --node-lease={{ int $.Values.leaseSeconds }}s
            - --node-drain={{ int $.Values.drainSeconds }}s
            - --node-memory={{ $pool.sandboxMemory }}
            {{- if $.Values.secrets.tls }}
            - --tls-cert=/etc/airlock/tls/tls.crt
            - --tls-key=/etc/airlock/tls/tls.key
            {{- end }}
          {{- include "airlock.container" (list $ $pool) | nindent 10 }}
          ports:
            - {name: api, containerPort: 8080}
            - {name: nodes, containerPort: 8081}
          # A node may first wait for its name's last lease to run out.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ add $.Values.leaseSeconds 30 }}
          readinessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          # Not /healthz, or an outage of the database would end every sandbox.
          livenessProbe:
            tcpSocket: {port: api}
            timeoutSeconds: 5
            failureThreshold: 6
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: master
          secret:
            secretName: {{ quote $.Values.secrets.masterKey.name }}
            items: [{key: {{ quote $.Values.secrets.masterKey.key }}, path: key}]
            defaultMode: 288 # 0440
        {{- with $.Values.secrets.tls }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
        {{- range $.Values.volumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $pool.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ quote $pool.storage }}}}
{{- end }}
