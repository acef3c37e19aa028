# A node that leaves needs others to take its sandboxes.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "airlock.name" . }}
  labels: {{- include "airlock.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "airlock.nodeLabels" . | nindent 6 }}
