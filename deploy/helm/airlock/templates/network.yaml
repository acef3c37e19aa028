{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
# A rule with no peers would admit everyone, so one with an empty list is left out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "airlock.name" . }}
  labels: {{- include "airlock.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "airlock.nodeLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: &nodes
        - podSelector:
            matchLabels: {{- include "airlock.nodeLabels" . | nindent 14 }}
      ports: [{port: 8081}]
    {{- with $policy.callers }}
    - from: {{ toJson . }}
      ports: [{port: 8080}]
    {{- end }}
  egress:
    - to: *nodes
      ports: [{port: 8081}]
    {{- with $policy.dns }}
    - to: {{ toJson . }}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- end }}
    {{- if $policy.internet }}
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 10.0.0.0/8
              - 100.64.0.0/10
              - 168.63.129.16/32
              - 169.254.0.0/16
              - 172.16.0.0/12
              - 192.0.0.0/24
              - 192.168.0.0/16
              - 198.18.0.0/15
              - 224.0.0.0/3
      ports: [{protocol: TCP}]
    {{- end }}
    {{- range $policy.egress }}
    - {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "airlock.name" . }}-seccomp
  labels: {{- include "airlock.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "airlock.labels" . | nindent 6 }}
      app.kubernetes.io/component: seccomp
  policyTypes: [Ingress, Egress]
{{- end }}
